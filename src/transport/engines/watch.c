// Notices a queue that has work and makes no progress.
#include <unistd.h>

#include "transport/engines/parts.h"

enum { DRAIN_POLL_MICROSECONDS = 50, PATIENCE_AFTER_FAILURE_MILLISECONDS = 500 };

static bool is_busy(const struct engine_queue *queue) {
  return queue->use && (PARTCCL_LOAD(uint32_t, &queue->use->serving) != 0 ||
                        PARTCCL_LOAD(uint64_t, queue->memory.read_pointer) !=
                            PARTCCL_LOAD(uint64_t, queue->memory.write_pointer));
}

static void judge(const struct engines *engines, const struct engine_queue *queue) {
  // The first round may have come just after the doorbell.
  const int64_t stalled = (int64_t)(queue->idle_rounds - 1) * SERVICE_ROUND_MILLISECONDS;
  const struct shared_board *board = engines->board;
  if (stalled >= engines->timeout_milliseconds && !board_has_failed(board)) {
    board_mark_stall(board, engines->rank, queue->memory.engine, (int)queue->last_served - 1);
  }
  // A copy on the CPU only seems to stall, and would crash if its buffer were freed.
  if (engines->device->backend->kind == BACKEND_CPU) return;
  const bool has_given_up =
      board_has_failed(board) || board_presence(board, engines->rank) != RANK_PRESENT;
  if (has_given_up && stalled >= PATIENCE_AFTER_FAILURE_MILLISECONDS)
    PARTCCL_STORE(uint32_t, &queue->status->isStalled, 1);
}

// Rounds are counted rather than time, which also passes while the process is stopped.
void watch_queues(void *context) {
  struct engines *engines = context;
  for (int i = 0; i < engines->queue_count && engines->queues[i].use; i++) {
    struct engine_queue *queue = &engines->queues[i];
    const uint64_t read = PARTCCL_LOAD(uint64_t, queue->memory.read_pointer);
    const uint32_t served = PARTCCL_LOAD(uint32_t, &queue->use->serving);
    const bool moved = read != queue->last_read || served != queue->last_served;
    queue->idle_rounds = is_busy(queue) && !moved ? queue->idle_rounds + 1 : 0;
    queue->last_read = read;
    queue->last_served = served;
    judge(engines, queue);
  }
}

bool engines_are_busy(const struct engines *engines) {
  for (int i = 0; i < engines->queue_count; i++) {
    const struct engine_queue *queue = &engines->queues[i];
    if (is_busy(queue) && PARTCCL_LOAD(uint32_t, &queue->status->isStalled) == 0) return true;
  }
  return false;
}

void engines_drain(const struct engines *engines) {
  while (engines_are_busy(engines)) usleep(DRAIN_POLL_MICROSECONDS);
}
