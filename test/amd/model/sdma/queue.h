// One queue of an engine: its ring protocol, and the work of its packets.
#ifndef PARTCCL_TEST_AMD_MODEL_SDMA_QUEUE_H
#define PARTCCL_TEST_AMD_MODEL_SDMA_QUEUE_H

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
  // Carries out a packet, or a piece of a copy. False if there is nothing to do.
  bool Advance();
  // Once this has returned, the queue touches no memory.
  void Close();

 private:
  const char *Fetch(uint64_t end);
  bool CanReach(const Packet &packet) const;
  // True when the packet is done.
  bool Execute(Packet &packet) const;
  void Halt();
  void Fault(const char *what);

  kfd_sdma_queue described_;
  std::mutex mutex_;
  std::deque<Packet> packets_;
  uint64_t fetched_ = 0;
  Ringer ringer_ = Ringer::kHost;
  bool halted_ = false;
};

#endif
