// Notices a queue that has work and makes no progress.
#include <unistd.h>

#include "transport/engines/parts.h"

enum { DRAIN_POLL_MICROSECONDS = 50 };

static bool is_busy(const struct engine_queue *queue) {
  return PARTCCL_LOAD(uint32_t, &queue->status->serving) != 0 ||
         PARTCCL_LOAD(uint64_t, queue->memory.read_pointer) !=
             PARTCCL_LOAD(uint64_t, queue->memory.write_pointer);
}

// Rounds are counted rather than time, which also passes while the process is stopped.
void watch_queues(void *context) {
  struct engines *engines = context;
  for (int i = 0; i < engines->queue_count; i++) {
    struct engine_queue *queue = &engines->queues[i];
    const uint64_t read = PARTCCL_LOAD(uint64_t, queue->memory.read_pointer);
    const uint32_t served = PARTCCL_LOAD(uint32_t, &queue->status->serving);
    const bool moved = read != queue->last_read || served != queue->last_served;
    queue->idle_rounds = is_busy(queue) && !moved ? queue->idle_rounds + 1 : 0;
    queue->last_read = read;
    queue->last_served = served;
    // The first round may have come just after the doorbell.
    const int64_t stalled = (int64_t)(queue->idle_rounds - 1) * SERVICE_ROUND_MILLISECONDS;
    if (stalled >= engines->timeout_milliseconds && !board_has_failed(engines->board)) {
      board_mark_stall(engines->board, engines->rank, queue->memory.engine, (int)served - 1);
    }
  }
}

void engines_drain(const struct engines *engines) {
  for (int i = 0; i < engines->queue_count; i++) {
    // A copy on the CPU cannot stall, and would crash if its buffer were freed.
    const bool can_stall = engines->device->backend->kind != BACKEND_CPU;
    while (is_busy(&engines->queues[i]) && !(can_stall && board_has_failed(engines->board)))
      usleep(DRAIN_POLL_MICROSECONDS);
  }
}
