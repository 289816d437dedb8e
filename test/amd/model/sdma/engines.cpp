// One thread stands for all engines of a process. It runs while there are queues.
#include "sdma/engines.h"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/call.h"
#include "sdma/queue.h"

namespace {

using Queues = std::vector<std::shared_ptr<Queue>>;

struct Engines {
  std::mutex mutex;  // also guards the doorbells' words against the model's own accesses
  std::condition_variable rung;
  Queues queues;
  bool running = false;
  bool held = false;
  bool has_news = false;
};

// A doorbell's word is cleared when it is taken, so that every store shows.
void TakeHostDoorbell(Queue &queue) {
  uint64_t *word = queue.described().doorbell;
  if (__atomic_load_n(word, __ATOMIC_RELAXED) == 0) return;
  queue.TakeDoorbell(Ringer::kHost, __atomic_exchange_n(word, 0, __ATOMIC_ACQUIRE));
}

// The queues take turns, a piece of a copy at a time.
void Run() {
  Engines &engines = Lasting<Engines>();
  std::unique_lock lock(engines.mutex);
  while (!engines.queues.empty()) {
    for (const auto &queue : engines.queues) TakeHostDoorbell(*queue);
    const Queues queues = engines.held ? Queues() : engines.queues;
    engines.has_news = false;
    lock.unlock();
    bool busy = false;
    for (const auto &queue : queues) busy = queue->Advance() || busy;
    lock.lock();
    if (busy) continue;
    engines.rung.wait_for(lock, std::chrono::milliseconds(1), [&] { return engines.has_news; });
  }
  engines.running = false;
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
  engines.queues.push_back(std::make_shared<Queue>(*queue));
  if (!engines.running) std::thread(Run).detach();
  engines.running = true;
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
  engines.has_news = true;
  engines.rung.notify_one();
}

void HoldEngines(bool held) {
  const std::scoped_lock lock(Lasting<Engines>().mutex);
  Lasting<Engines>().held = held;
}
