// The queues that a rank gets, as the driver sees them.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <map>
#include <set>
#include <thread>

#include "inspect.h"
#include "node.h"
#include "queue_hooks.h"

extern "C" {
#include "transport/engines/anvil/routes.h"
#include "transport/engines/anvil/thunk.h"
}

namespace {

constexpr uint32_t kRingBytes = 16384;

// By ring. The driver's lock guards it.
std::map<const void *, kfd_sdma_queue> &OpenQueues() {
  static std::map<const void *, kfd_sdma_queue> queues;
  return queues;
}

struct Rank {
  Rank(const std::vector<partition> &partitions, int rank, bool doorbell_rule = true) {
    anvil_request request{};
    request.partitions = partitions.data();
    request.rank_count = static_cast<int>(partitions.size());
    request.rank = rank;
    request.ring_bytes = kRingBytes;
    request.doorbell_rule = doorbell_rule;
    text writer = TEXT_IN(reason);
    connected = anvil_connect(&request, &made, &writer);
  }
  ~Rank() { anvil_close(&made); }
  Rank(const Rank &) = delete;
  Rank &operator=(const Rank &) = delete;

  [[nodiscard]] const anvil_queue &QueueTo(int peer) const {
    return made.queues[made.queue_of_peer[peer]];
  }

  anvil made{};
  bool connected;
  char reason[256] = "";
};

// Takes an engine's free slots, and gives them back at its end.
struct Hog {
  Hog(const partition &place, int engine) {
    char reason[256] = "";
    text writer = TEXT_IN(reason);
    driver = thunk_load(&writer);
    EXPECT_STREQ(reason, "");
    thunk_queue queue{};
    while (driver->create_queue(place.gpu_id, engine, kRingBytes, &queue) == nullptr) {
      queues.push_back(queue);
    }
  }
  ~Hog() {
    for (const thunk_queue &queue : queues) driver->destroy_queue(&queue);
  }
  Hog(const Hog &) = delete;
  Hog &operator=(const Hog &) = delete;

  const thunk *driver;
  std::vector<thunk_queue> queues;
};

size_t FreeSlots(const partition &place, int engine) {
  return Hog(place, engine).queues.size();
}

void ExpectBudget(const Mode &mode, int expected_reachable) {
  RunInChild([&] {
    const partition last = Identify({mode.per_package - 1})[0];
    int slots = 0;
    int reachable = 0;
    for (int engine = 0; engine < 16; engine++) {
      const Hog hog(last, engine);
      for (const thunk_queue &queue : hog.queues) {
        slots++;
        reachable += route_misses_doorbell(reinterpret_cast<uintptr_t>(queue.doorbell)) ? 0 : 1;
      }
    }
    EXPECT_EQ(slots, mode.slots);
    EXPECT_EQ(reachable, expected_reachable);
  });
}

TEST_P(EachMode, HasItsBudgetOfKernelRungQueues) {
  ExpectBudget(GetParam(), GetParam().reachable_slots_when_old);
  Set("KFD_STAND_IN_DRIVER", "fixed");
  ExpectBudget(GetParam(), GetParam().slots);
}

void ExpectUsable(const anvil_queue &queue, int node, bool old_driver) {
  const kfd_sdma_queue &real = OpenQueues().at(queue.ring);
  EXPECT_EQ(real.node, node);
  EXPECT_EQ(real.engine, queue.engine);
  EXPECT_EQ(real.ring_bytes, kRingBytes);
  EXPECT_EQ(real.read_pointer, queue.read_pointer);
  EXPECT_EQ(real.write_pointer, queue.write_pointer);
  EXPECT_EQ(queue.only_host_can_ring, old_driver && real.physical_engine % 2 == 1 && real.slot < 4);
  for (const void *address : std::initializer_list<const void *>{
           queue.ring, queue.read_pointer, queue.write_pointer, queue.doorbell}) {
    EXPECT_EQ(kfd_gpu_access(node, address), KFD_UNCACHED);
  }
  queue.ring[kRingBytes / 4 - 1] = 0;
  *queue.doorbell = 0x1234;
  EXPECT_EQ(*real.doorbell, 0x1234U);
}

void ExpectAllRanksConnect(bool old_driver) {
  const std::vector<partition> all = Identify();
  const int count = static_cast<int>(all.size());
  std::vector<std::unique_ptr<Rank>> ranks(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; i++) {
    threads.emplace_back([&, i] { ranks[i] = std::make_unique<Rank>(all, i); });
  }
  for (std::thread &thread : threads) thread.join();
  size_t handed_out = 0;
  for (int rank = 0; rank < count; rank++) {
    const anvil &made = ranks[rank]->made;
    ASSERT_TRUE(ranks[rank]->connected) << ranks[rank]->reason;
    for (int peer = 0; peer < count; peer++) {
      ASSERT_EQ(made.queue_of_peer[peer] == ANVIL_NO_QUEUE, peer == rank);
    }
    std::map<int, int> kernel_rung_by_engine;
    for (int i = 0; i < made.queue_count; i++) {
      ExpectUsable(made.queues[i], kFirstGpuNode + rank, old_driver);
      kernel_rung_by_engine[made.queues[i].engine] += made.queues[i].only_host_can_ring ? 0 : 1;
    }
    for (const auto &[engine, kernel_rung] : kernel_rung_by_engine) EXPECT_EQ(kernel_rung, 1);
    handed_out += made.queue_count;
  }
  EXPECT_EQ(OpenQueues().size(), handed_out);
  ranks.clear();
  EXPECT_TRUE(OpenQueues().empty());
  EXPECT_EQ(kfd_unpinned_sdma_requests(), 0);
}

TEST_P(EachMode, AllRanksConnectAtOnce) {
  RunInChild([] { ExpectAllRanksConnect(true); });
  Set("KFD_STAND_IN_DRIVER", "fixed");
  RunInChild([] { ExpectAllRanksConnect(false); });
}

TEST_F(StandInNode, SixtyThreeRanksAlsoUseTheSlotsThatOnlyTheHostRings) {
  RunInChild([] {
    const Rank rank(Identify(), 0);
    EXPECT_EQ(std::set(rank.made.queue_of_peer + 1, rank.made.queue_of_peer + 63),
              std::set({0, 1, 2, 3, 4, 5}));
  });
}

TEST_F(StandInNode, OnePackageNeedsNoHostAndTheRuleCanBeTurnedOff) {
  RunInChild([] {
    const std::vector<partition> package = Identify({0, 1, 2, 3, 4, 5, 6, 7});
    for (const bool rule : {true, false}) {
      const Rank rank(package, 0, rule);
      EXPECT_EQ(rank.made.queue_count, rule ? 6 : 2);
      for (int peer = 1; peer < 8; peer++) {
        EXPECT_EQ(rank.QueueTo(peer).engine, peer % 2);
        EXPECT_FALSE(rank.QueueTo(peer).only_host_can_ring);
      }
      EXPECT_EQ(OpenQueues().at(rank.QueueTo(1).ring).slot, rule ? 4 : 0);
    }
  });
}

TEST_F(StandInNode, TheRuleHoldsOnGfx950AndNotOnGfx90a) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  Set("HSA_OVERRIDE_GFX_VERSION", "9.4.2");
  Set("KFD_STAND_IN_GPU", "mi355x");
  RunInChild([] { EXPECT_EQ(Rank(Identify(), 0).made.queue_count, 6); });
  Set("KFD_STAND_IN_GPU", "gfx90a");
  RunInChild([] { EXPECT_EQ(Rank(Identify(), 0).made.queue_count, 2); });
}

// The peers come from another process, which sees them.
TEST_F(StandInNode, ThePreferredEngineIsFoundForHiddenPeers) {
  Set("KFD_STAND_IN_MODE", "SPX");
  RunInChild([] {
    const std::vector<partition> all = Identify();
    WriteFile("peers", {reinterpret_cast<const char *>(all.data()), all.size() * sizeof all[0]});
  });
  Set("ROCR_VISIBLE_DEVICES", "1");
  Set("NCCL_DEBUG", "INFO");
  const Output output = RunInChild([] {
    std::vector<partition> all(8);
    ReadFile("peers").copy(reinterpret_cast<char *>(all.data()), all.size() * sizeof all[0]);
    const Rank rank(all, 1);
    // Package 1 has place 0 in the hive, and the others 3, 2, 1, 7, 4, 6 and 5.
    const std::map<int, int> engines = {{0, 2}, {2, 12}, {3, 14}, {4, 6}, {5, 4}, {6, 10}, {7, 8}};
    for (const auto &[peer, engine] : engines) EXPECT_EQ(rank.QueueTo(peer).engine, engine);
  });
  EXPECT_CONTAINS(output.out, "rank 1 to rank 3 on SDMA engine 14 (preferred by HSA)");
  EXPECT_EQ(CountOf("preferred by HSA", output.out), 7U);
}

TEST_F(StandInNode, WithoutAPreferenceTheMapChooses) {
  Set("KFD_STAND_IN_MODE", "SPX");
  Set("KFD_STAND_IN_PACKAGES", "4");
  Set("NCCL_DEBUG", "INFO");
  const Output output = RunInChild([] { EXPECT_EQ(Rank(Identify(), 1).QueueTo(3).engine, 14); });
  EXPECT_CONTAINS(output.out, "rank 1 to rank 3 on SDMA engine 14 (from the package map)");
}

TEST_F(StandInNode, AFullEnginesPeersShareAnotherWhichTheLogNames) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  Set("NCCL_DEBUG", "INFO");
  const Output output = RunInChild([] {
    const std::vector<partition> pair = Identify({0, 1});
    const Hog hog(pair[0], 1);
    EXPECT_EQ(Rank(pair, 0).QueueTo(1).engine, 0);
    EXPECT_EQ(kfd_unpinned_sdma_requests(), 0);
  });
  EXPECT_CONTAINS(output.out, "rank 0 to rank 1 on SDMA engine 0 (no slot on the best one)");
}

TEST_F(StandInNode, CommunicatorsLeaveASlotOfEachEngineAndTheLastFailsAlone) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  RunInChild([] {
    const std::vector<partition> all = Identify();
    std::deque<Rank> communicators;
    for (int i = 0; i < 7; i++) ASSERT_TRUE(communicators.emplace_back(all, 0).connected) << i;
    const int allocations = kfd_allocation_count();
    const Rank eighth(all, 0);
    EXPECT_FALSE(eighth.connected);
    EXPECT_CONTAINS(eighth.reason, all[0].bus_id);
    EXPECT_EQ(kfd_allocation_count(), allocations);
    EXPECT_EQ(FreeSlots(all[0], 0), 1U);
    EXPECT_EQ(FreeSlots(all[0], 1), 1U);
    for (const Rank &rank : communicators) ExpectUsable(rank.QueueTo(1), kFirstGpuNode, true);
    communicators.pop_back();
    EXPECT_TRUE(Rank(all, 0).connected);
  });
}

TEST_F(StandInNode, EightRanksOnEachOfTwoPartitionsConnect) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  RunInChild([] {
    const std::vector<partition> all = Identify({0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1});
    std::deque<Rank> ranks;
    for (int i = 0; i < 16; i++) EXPECT_TRUE(ranks.emplace_back(all, i).connected) << i;
  });
}

TEST_F(StandInNode, ARefusalAtAnyPointLeavesNothingBehind) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  for (int granted = 0; granted <= 8; granted++) {
    SCOPED_TRACE(granted);
    RunInChild([&] {
      const std::vector<partition> all = Identify();
      // The doorbells stay mapped from the first queue on.
      ASSERT_EQ(FreeSlots(all[0], 0), 8U);
      const Rank bystander(all, 1);
      const int allocations = kfd_allocation_count();
      Set("KFD_STAND_IN_REFUSE", std::to_string(kFirstGpuNode) + ":" + std::to_string(8 + granted));
      {
        const Rank rank(all, 0);
        EXPECT_EQ(rank.connected, granted >= 2);
        EXPECT_EQ(rank.made.queue_count > 0, rank.connected);
        EXPECT_EQ(rank.reason[0] == '\0', rank.connected);
      }
      EXPECT_EQ(kfd_allocation_count(), allocations);
      EXPECT_EQ(OpenQueues().size(), static_cast<size_t>(bystander.made.queue_count));
      EXPECT_EQ(kfd_unpinned_sdma_requests(), 0);
    });
  }
}

TEST_F(StandInNode, ProcessesShareTheSlots) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  int ready[2];
  int release[2];
  ASSERT_EQ(pipe(ready) + pipe(release), 0);
  char byte = 0;
  const pid_t first = fork();
  if (first == 0) {
    close(release[1]);
    const Rank rank(Identify(), 0);
    _exit(write(ready[1], &byte, 1) == 1 && read(release[0], &byte, 1) == 0 ? 0 : 1);
  }
  close(ready[1]);
  EXPECT_EQ(read(ready[0], &byte, 1), 1);
  RunInChild([] {
    const Rank rank(Identify(), 0);
    EXPECT_EQ(rank.made.queue_count, 2);
    EXPECT_EQ(OpenQueues().at(rank.QueueTo(1).ring).slot, 5);
  });
  for (const int end : {ready[0], release[0], release[1]}) close(end);
  waitpid(first, nullptr, 0);
  RunInChild([] { EXPECT_EQ(FreeSlots(Identify()[0], 1), 8U); });
}

// The function is one that the stand-in does not replace.
TEST_F(StandInNode, TheSecondThunkIsGivenTheLibdrmOfRocr) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  RunInChild([] {
    const Rank rank(Identify(), 0);
    void *rocr = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_NOLOAD);
    ASSERT_NE(dlsym(rocr, "amdgpu_bo_alloc"), nullptr);
    EXPECT_EQ(dlsym(RTLD_DEFAULT, "amdgpu_bo_alloc"), dlsym(rocr, "amdgpu_bo_alloc"));
  });
}

TEST_F(StandInNode, AGpuThatHsaDoesNotShowIsAReasonToFallBack) {
  Set("KFD_STAND_IN_PACKAGES", "1");
  RunInChild([] {
    std::vector<partition> pair = Identify({0, 1});
    snprintf(pair[0].bus_id, BUS_ID_BYTES, "0000:99:00.0");
    const Rank rank(pair, 0);
    EXPECT_FALSE(rank.connected);
    EXPECT_CONTAINS(rank.reason, "0000:99:00.0");
  });
}

}  // namespace

void kfd_sdma_queue_created(const kfd_sdma_queue *queue) {
  OpenQueues()[queue->ring] = *queue;
}

void kfd_sdma_queue_destroyed(const kfd_sdma_queue *queue) {
  OpenQueues().erase(queue->ring);
}
