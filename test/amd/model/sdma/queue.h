// One queue of an engine: its ring protocol, and a thread that works while it has packets.
#ifndef PARTCCL_TEST_AMD_MODEL_SDMA_QUEUE_H
#define PARTCCL_TEST_AMD_MODEL_SDMA_QUEUE_H

#include <condition_variable>
#include <mutex>

#include "sdma/engines.h"
#include "sdma/packets.h"

enum class Ringer : uint8_t { kKernel, kHost };

void Count(uint64_t EngineCounters::*counter, uint64_t amount = 1);

class Queue {
 public:
  explicit Queue(const kfd_sdma_queue &described);

  const kfd_sdma_queue &described() const { return described_; }
  void TakeDoorbell(Ringer ringer, uint64_t value);
  // Once this has returned, the queue touches no memory.
  void Close();

 private:
  const char *Fetch(uint64_t end);
  void Work();
  bool CanReach(const Packet &packet) const;
  void Halt();
  void Fault(const char *what);
  void Report(const char *what) const;

  kfd_sdma_queue described_;
  std::mutex mutex_;
  std::deque<Packet> packets_;
  uint64_t fetched_ = 0;
  Ringer ringer_ = Ringer::kHost;
  bool halted_ = false;
  bool working_ = false;
  std::condition_variable rested_;
};

#endif
