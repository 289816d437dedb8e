// Keeps the queues of this process, and brings each its doorbells.
#include "sdma/engines.h"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/call.h"
#include "sdma/queue.h"

namespace {

using Queues = std::vector<std::unique_ptr<Queue>>;

struct Engines {
  std::mutex mutex;  // also guards the doorbells' words against the model's own accesses
  Queues queues;
  bool watching = false;
};

constexpr unsigned kPollMicroseconds = 1000;

// A doorbell's word is cleared when it is taken, so that every store shows.
void TakeHostDoorbell(Queue &queue) {
  uint64_t *word = queue.described().doorbell;
  if (__atomic_load_n(word, __ATOMIC_RELAXED) == 0) return;
  queue.TakeDoorbell(Ringer::kHost, __atomic_exchange_n(word, 0, __ATOMIC_ACQUIRE));
}

void WatchDoorbells() {
  Engines &engines = Lasting<Engines>();
  std::unique_lock lock(engines.mutex);
  while (!engines.queues.empty()) {
    for (const auto &queue : engines.queues) TakeHostDoorbell(*queue);
    lock.unlock();
    usleep(kPollMicroseconds);
    lock.lock();
  }
  engines.watching = false;
}

// A program and the driver map a doorbell at different addresses. A mark shows which are the same.
Queue *FindByDoorbell(const Queues &queues, int node, volatile uint64_t *doorbell) {
  constexpr uint64_t kMark = UINT64_MAX;
  const uint64_t pending = *doorbell;
  *doorbell = kMark;
  const auto found = std::find_if(queues.begin(), queues.end(), [&](const auto &queue) {
    return queue->described().node == node &&
           __atomic_load_n(queue->described().doorbell, __ATOMIC_RELAXED) == kMark;
  });
  *doorbell = pending;
  return found != queues.end() ? found->get() : nullptr;
}

}  // namespace

void kfd_sdma_queue_created(const kfd_sdma_queue *queue) {
  Engines &engines = Lasting<Engines>();
  const std::scoped_lock lock(engines.mutex);
  engines.queues.push_back(std::make_unique<Queue>(*queue));
  if (!engines.watching) std::thread(WatchDoorbells).detach();
  engines.watching = true;
}

void kfd_sdma_queue_destroyed(const kfd_sdma_queue *queue) {
  Engines &engines = Lasting<Engines>();
  const std::scoped_lock lock(engines.mutex);
  const auto found =
      std::find_if(engines.queues.begin(), engines.queues.end(),
                   [&](const auto &one) { return one->described().doorbell == queue->doorbell; });
  (*found)->Close();
  engines.queues.erase(found);
}

void RingFromShader(int node, uint64_t *doorbell, uint64_t value) {
  Engines &engines = Lasting<Engines>();
  const std::scoped_lock lock(engines.mutex);
  Queue *queue = FindByDoorbell(engines.queues, node, doorbell);
  if (queue == nullptr) Crash("a kernel rang the doorbell of no queue");
  TakeHostDoorbell(*queue);
  queue->TakeDoorbell(Ringer::kKernel, value);
}
