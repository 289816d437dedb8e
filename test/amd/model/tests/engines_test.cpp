// The model of the engines carries out good packets, and misbehaves or objects when it should.
#include "sdma/engines.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <vector>

#include "runtime/call.h"

namespace {

using Words = std::vector<uint32_t>;

constexpr int kNode = 2;  // that of device 0
constexpr uint32_t kRingWords = 64;
constexpr uint32_t kBytes = 200000;

uint32_t Low(const void *address) {
  return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address));
}

uint32_t High(const void *address) {
  return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address) >> 32U);
}

Words Copy(void *to, const void *from, uint32_t bytes) {
  return {1, bytes - 1, 0, Low(from), High(from), Low(to), High(to)};
}

Words Add(void *counter, uint32_t amount) {
  return {0x5e00000a, Low(counter), High(counter), amount, 0, 0, 0, 0};
}

Words Fence(void *word, uint32_t value) {
  return {5, Low(word), High(word), value};
}

Words With(Words words, size_t index, uint32_t value) {
  words.at(index) = value;
  return words;
}

bool Eventually(const std::function<bool()> &condition) {
  for (int polls = 0; polls < 10000 && !condition(); polls++) usleep(1000);
  return condition();
}

// As the driver would make it. The default is slot 0 of engine 0.
class TestQueue {
 public:
  explicit TestQueue(int engine = 0, uint32_t doorbell_offset = 0x800)
      : described_{kNode,        engine,         engine,          0,          ring_.data(),
                   sizeof ring_, &read_pointer_, &write_pointer_, &doorbell_, doorbell_offset} {
    kfd_sdma_queue_created(&described_);
  }
  ~TestQueue() { kfd_sdma_queue_destroyed(&described_); }
  TestQueue(const TestQueue &) = delete;
  TestQueue &operator=(const TestQueue &) = delete;

  TestQueue &Put(const Words &words) {
    for (const uint32_t word : words) {
      ring_.at(write_pointer_ / 4 % kRingWords) = word;
      write_pointer_ += 4;
    }
    return *this;
  }
  void RingAsKernel() { RingAsKernel(write_pointer_); }
  void RingAsKernel(uint64_t value) { RingFromShader(kNode, &doorbell_, value); }
  // Returns once the engine has seen it.
  void RingAsHost() {
    const uint64_t seen = ReadEngineCounters().host_doorbells;
    __atomic_store_n(&doorbell_, write_pointer_, __ATOMIC_RELEASE);
    EXPECT_TRUE(Eventually([&] { return ReadEngineCounters().host_doorbells > seen; }));
  }
  bool has_fetched_all() const { return read_pointer_ == write_pointer_; }

 private:
  std::array<uint32_t, kRingWords> ring_{};
  uint64_t read_pointer_ = 0;
  uint64_t write_pointer_ = 0;
  uint64_t doorbell_ = 0;
  kfd_sdma_queue described_;
};

class Engines : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(hipMalloc(reinterpret_cast<void **>(&from), kBytes), hipSuccess);
    ASSERT_EQ(hipMalloc(reinterpret_cast<void **>(&to), kBytes), hipSuccess);
    ASSERT_EQ(hipMalloc(reinterpret_cast<void **>(&counter), sizeof *counter), hipSuccess);
    for (uint32_t i = 0; i < kBytes; i++) from[i] = static_cast<char>(1 + (i % 101));
    std::memset(to, 0, kBytes);
    *counter = 0;
  }

  uint64_t Gained(uint64_t EngineCounters::*field) const {
    return ReadEngineCounters().*field - before_.*field;
  }
  bool CounterReaches(uint64_t value) const {
    return Eventually([&] { return __atomic_load_n(counter, __ATOMIC_ACQUIRE) == value; });
  }
  void ExpectFault(const char *words, const std::function<void(TestQueue &)> &misuse) const {
    const uint64_t faults = Gained(&EngineCounters::faults);
    TestQueue queue;
    misuse(queue);
    EXPECT_TRUE(Eventually([&] { return Gained(&EngineCounters::faults) == faults + 1; })) << words;
    EXPECT_PRED_FORMAT2(testing::IsSubstring, words, LastEngineFault());
  }
  void ExpectBadPacket(const char *words, const Words &packet) const {
    ExpectFault(words, [&](TestQueue &queue) { queue.Put(packet).RingAsKernel(); });
  }

  char *from = nullptr;
  char *to = nullptr;
  uint64_t *counter = nullptr;

 private:
  EngineCounters before_ = ReadEngineCounters();
};

TEST_F(Engines, CopyThenSignalAroundTheRing) {
  TestQueue queue;
  for (uint32_t turn = 1; turn <= 8; turn++) {
    std::memset(to, 0, kBytes);
    queue.Put(Copy(to, from, kBytes)).Put(Fence(to, turn)).Put(Add(counter, 3));
    queue.Put(With(Words(13, 0xffffffff), 0, 12 << 16));
    turn % 2 == 0 ? queue.RingAsHost() : queue.RingAsKernel();
    ASSERT_TRUE(CounterReaches(3 * turn));
    EXPECT_EQ(std::memcmp(to, &turn, 4), 0);
    EXPECT_EQ(std::memcmp(to + 4, from + 4, kBytes - 4), 0);
  }
  EXPECT_EQ(Gained(&EngineCounters::bytes_rung_by_kernels), 4 * kBytes);
  EXPECT_EQ(Gained(&EngineCounters::bytes_rung_by_host), 4 * kBytes);
  EXPECT_EQ(Gained(&EngineCounters::wraps), 4);
  EXPECT_EQ(Gained(&EngineCounters::faults), 0);
}

TEST_F(Engines, ASecondDoorbellDuringACopyStrandsTheQueue) {
  for (const bool by_host : {false, true}) {
    TestQueue queue;
    HoldEngines(true);
    queue.Put(Copy(to, from, kBytes)).RingAsKernel();
    EXPECT_TRUE(queue.has_fetched_all()) << "the read pointer must run ahead of the copy";
    queue.Put(Fence(to, 1));
    by_host ? queue.RingAsHost() : queue.RingAsKernel();
    HoldEngines(false);
    queue.Put(Fence(to, 1)).RingAsKernel();
    usleep(20000);
    EXPECT_EQ(std::count(to, to + kBytes, 0), kBytes);
  }
  EXPECT_EQ(Gained(&EngineCounters::stranded_queues), 2);
}

// The slots that lose a kernel's doorbell, each of which the host can still ring.
std::vector<int> DeafSlots(uint32_t shift_of_odd_engines) {
  std::vector<int> deaf;
  for (int engine = 0; engine < 16; engine++) {
    for (int slot = 0; slot < 8; slot++) {
      TestQueue queue(engine, 0x800 + (0x50 * engine) + (engine % 2 * shift_of_odd_engines) +
                                  (0x1000 * (slot % 2)) + (8 * (slot / 2)));
      queue.Put({0}).RingAsKernel();
      if (queue.has_fetched_all()) continue;
      deaf.push_back((8 * engine) + slot);
      queue.RingAsHost();
      EXPECT_TRUE(queue.has_fetched_all());
    }
  }
  return deaf;
}

TEST_F(Engines, OldDriversLoseKernelsDoorbellsToFourSlotsOfOddEngines) {
  const std::vector<int> deaf = DeafSlots(0);
  EXPECT_EQ(deaf.size(), 32);
  for (const int slot : deaf) EXPECT_TRUE(slot / 8 % 2 == 1 && slot % 8 < 4) << slot;
  EXPECT_EQ(Gained(&EngineCounters::lost_doorbells), 32);
}

TEST_F(Engines, FixedDriversLoseNone) {
  EXPECT_TRUE(DeafSlots(16).empty());
}

TEST_F(Engines, BadPacketsAreCaught) {
  ExpectBadPacket("unknown opcode", {0x63});
  ExpectBadPacket("poll", {0xb0000008, Low(to), High(to), 1, 0xffffffff, 0x0fff0004});
  ExpectBadPacket("linear", With(Copy(to, from, 8), 0, 0x401));
  ExpectBadPacket("linear", With(Copy(to, from, 8), 2, 1 << 16));
  ExpectBadPacket("too long", Copy(to, from, 0x3fffe1));
  ExpectBadPacket("too long", Copy(to, from, 0));
  ExpectBadPacket("overlaps", Copy(to + 4, to, 8));
  ExpectBadPacket("64-bit add", With(Add(counter, 1), 0, 0x1e00000a));
  ExpectBadPacket("not aligned", Add(to + 4, 1));
  ExpectBadPacket("reserved", With(Fence(to, 1), 0, 0x10005));
  ExpectBadPacket("past the write pointer", {5, Low(to)});
}

TEST_F(Engines, MemoryOutOfReachIsCaught) {
  std::array<char, 8> pageable{};
  void *of_peer = nullptr;
  ASSERT_EQ(hipSetDevice(1), hipSuccess);
  ASSERT_EQ(hipMalloc(&of_peer, 8), hipSuccess);
  ASSERT_EQ(hipSetDevice(0), hipSuccess);
  ExpectBadPacket("cannot reach", Copy(to, pageable.data(), 8));
  ExpectBadPacket("cannot reach", Copy(to + kBytes - 4, from, 8));
  ExpectBadPacket("cannot reach", Copy(of_peer, from, 8));
  ASSERT_EQ(hipDeviceEnablePeerAccess(1, 0), hipSuccess);
  TestQueue queue;
  queue.Put(Copy(of_peer, from, 8)).Put(Add(counter, 1)).RingAsKernel();
  EXPECT_TRUE(CounterReaches(1));
}

TEST_F(Engines, BreachesOfTheRingProtocolAreCaught) {
  ExpectFault("straddles", [&](TestQueue &queue) {
    queue.Put(Words(kRingWords - 2)).RingAsKernel();
    queue.Put(Fence(to, 1)).RingAsKernel();
  });
  ExpectFault("not grown", [](TestQueue &queue) {
    queue.Put({0}).RingAsHost();
    queue.RingAsHost();
  });
  ExpectFault("overflowed", [](TestQueue &queue) { queue.Put(Words(kRingWords)).RingAsKernel(); });
  ExpectFault("dwords", [](TestQueue &queue) { queue.Put({0}).RingAsKernel(1); });
  ExpectFault("write pointer is not", [](TestQueue &queue) { queue.RingAsKernel(4); });
}

}  // namespace
