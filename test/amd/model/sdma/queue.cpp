#include "sdma/queue.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <thread>
#include <utility>

#include "runtime/call.h"
#include "runtime/devices.h"
#include "runtime/regions.h"

namespace {

struct Tally {
  std::mutex mutex;
  EngineCounters counters{};
  const char *last_fault = "";
};

std::atomic<bool> held{false};

bool IsCopy(const Packet &packet) {
  return packet.kind == Packet::Kind::kCopy;
}

// From the end, as no order is promised within a copy.
void CopyBackwards(const Packet &copy) {
  constexpr uint64_t kPieceBytes = 4096;
  for (uint64_t left = copy.bytes; left > 0;) {
    const uint64_t piece = std::min(left, kPieceBytes);
    left -= piece;
    std::memcpy(copy.to + left, copy.from + left, piece);
  }
}

void Execute(const Packet &packet, Ringer ringer) {
  if (packet.kind == Packet::Kind::kFence) {
    __atomic_store_n(reinterpret_cast<uint32_t *>(packet.to), packet.value, __ATOMIC_RELEASE);
  } else if (packet.kind == Packet::Kind::kAdd) {
    Count(&EngineCounters::adds);
    __atomic_fetch_add(reinterpret_cast<uint64_t *>(packet.to), packet.value, __ATOMIC_ACQ_REL);
  } else {
    CopyBackwards(packet);
    Count(ringer == Ringer::kKernel ? &EngineCounters::bytes_rung_by_kernels
                                    : &EngineCounters::bytes_rung_by_host,
          packet.bytes);
  }
}

// Old drivers give each engine 0x50 bytes in each page of doorbells, from 0x800 on. Fixed ones
// keep to those ranges, but start an odd engine's slots 16 bytes into its own.
int EngineOwning(uint32_t doorbell_offset) {
  return static_cast<int>(((doorbell_offset % 0x1000) - 0x800) / 0x50);
}

// A shader's write goes to the owner of the first byte of its 32-byte block.
bool HearsShaders(const kfd_sdma_queue &queue) {
  return EngineOwning(queue.doorbell_offset / 32 * 32) == queue.physical_engine;
}

}  // namespace

void Count(uint64_t EngineCounters::*counter, uint64_t amount) {
  const std::scoped_lock lock(Lasting<Tally>().mutex);
  Lasting<Tally>().counters.*counter += amount;
}

EngineCounters ReadEngineCounters() {
  const std::scoped_lock lock(Lasting<Tally>().mutex);
  return Lasting<Tally>().counters;
}

const char *LastEngineFault() {
  const std::scoped_lock lock(Lasting<Tally>().mutex);
  return Lasting<Tally>().last_fault;
}

void HoldEngines(bool hold) {
  held = hold;
}

Queue::Queue(const kfd_sdma_queue &described) : described_(described) {
  Count(&EngineCounters::open_queues);
}

void Queue::TakeDoorbell(Ringer ringer, uint64_t value) {
  const std::scoped_lock lock(mutex_);
  if (ringer == Ringer::kKernel && !HearsShaders(described_)) {
    Report("a kernel's doorbell went to another engine");
    Count(&EngineCounters::lost_doorbells);
    return;
  }
  if (halted_) {
    // It hears nothing any more.
  } else if (std::any_of(packets_.begin(), packets_.end(), IsCopy)) {
    // Hardware does this now and then, and the model always.
    Halt();
    Report("rung during a copy, and stranded");
    Count(&EngineCounters::stranded_queues);
  } else if (const char *fault = Fetch(value)) {
    Fault(fault);
  }
  ringer_ = ringer;
  Count(ringer == Ringer::kKernel ? &EngineCounters::kernel_doorbells
                                  : &EngineCounters::host_doorbells);
  if (!packets_.empty() && !std::exchange(working_, true)) std::thread(&Queue::Work, this).detach();
}

// The read pointer tells what has been fetched, and so runs ahead of the work.
const char *Queue::Fetch(uint64_t end) {
  const uint32_t ring_bytes = described_.ring_bytes;
  if (end <= fetched_) return "the doorbell's value has not grown";
  if (end % sizeof(uint32_t) != 0) return "the doorbell's value is no whole number of dwords";
  if (end - fetched_ >= ring_bytes) return "the ring has overflowed";
  if (__atomic_load_n(described_.write_pointer, __ATOMIC_ACQUIRE) != end) {
    return "the write pointer is not the doorbell's value";
  }
  if (const char *fault = Decode({described_.ring, ring_bytes}, fetched_, end, packets_)) {
    return fault;
  }
  Count(&EngineCounters::wraps, (end / ring_bytes) - (fetched_ / ring_bytes));
  fetched_ = end;
  __atomic_store_n(described_.read_pointer, end, __ATOMIC_RELEASE);
  return nullptr;
}

// A packet stays in the queue until it is done, and the lock is free meanwhile.
void Queue::Work() {
  std::unique_lock lock(mutex_);
  while (!packets_.empty()) {
    const Packet packet = packets_.front();
    const Ringer ringer = ringer_;
    lock.unlock();
    const bool waits = held;
    const bool can_reach = waits || CanReach(packet);
    if (waits) usleep(100);
    if (!waits && can_reach) Execute(packet, ringer);
    lock.lock();
    if (!can_reach) Fault("a packet names memory that its GPU cannot reach");
    if (!waits && !halted_) packets_.pop_front();
  }
  working_ = false;
  rested_.notify_all();
}

bool Queue::CanReach(const Packet &packet) const {
  const std::scoped_lock lock(HipMutex());
  const int device = DeviceOfNode(described_.node);
  return IsDevice(device) && Reaches(device, packet.to, packet.bytes) &&
         (!IsCopy(packet) || Reaches(device, packet.from, packet.bytes));
}

void Queue::Close() {
  std::unique_lock lock(mutex_);
  Halt();
  rested_.wait(lock, [&] { return !working_; });
  Count(&EngineCounters::open_queues, UINT64_MAX);
}

void Queue::Halt() {
  halted_ = true;
  packets_.clear();
}

void Queue::Fault(const char *what) {
  Halt();
  Report(what);
  const std::scoped_lock lock(Lasting<Tally>().mutex);
  Lasting<Tally>().last_fault = what;
  Lasting<Tally>().counters.faults++;
}

void Queue::Report(const char *what) const {
  std::fprintf(stderr, "SDMA model: node %d, engine %d, slot %d: %s\n", described_.node,
               described_.engine, described_.slot, what);
}
