#include "coll/stage_wait.h"

struct party {
  struct task *const *tasks;
  int count;
};

// Whether the peer cannot have done its part before the task starts.
static bool needs(const struct task *task, int peer) {
  const struct crew *crew = task->seat->crew;
  const uint32_t most_ring_bytes = plan_most_ring_bytes(&crew->shape, &crew->scratch);
  for (int i = 0; i < task->message_count; i++) {
    if (task->messages[i].peer == peer && task->messages[i].bytes > most_ring_bytes) return true;
  }
  return !task->messages;
}

static void look_for_loss(const struct task *task) {
  const struct shared_board *board = &task->seat->crew->transport.board;
  if (task->queue.capture != 0 || board_presence(board, task->seat->rank) != RANK_PRESENT) return;
  for (int peer = 0; peer < board->site->rank_count && !board_has_failed(board); peer++) {
    if (board_presence(board, peer) != RANK_PRESENT && needs(task, peer))
      board_mark_loss(board, task->seat->rank, peer);
  }
}

// The communicator's failure then ends the wait.
static ncclResult_t look_for_losses(void *context) {
  const struct party *party = context;
  for (int i = 0; i < party->count; i++) look_for_loss(party->tasks[i]);
  return ncclSuccess;
}

ncclResult_t tasks_require_stage(struct task *const *tasks, int count) {
  return stage_require(&tasks[0]->seat->crew->transport,
                       (struct lookout){look_for_losses, &(struct party){tasks, count}});
}
