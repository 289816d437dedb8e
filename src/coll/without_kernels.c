// Hands messages, and the collectives that only move data, to the copy engines.
#include <stdlib.h>

#include "coll/copies.h"
#include "coll/launch.h"
#include "core/error.h"

static int spell_as_messages(const struct task *task, struct message *messages) {
  const struct plan *plan = &task->schedule.plan;
  const int rank = task->seat->rank;
  int count = 0;
  for (int peer = 0; peer < plan->rank_count; peer++) {
    if (IS_SOURCE(*plan, rank) && IS_TARGET(*plan, peer)) {
      char *slice = (char *)task->send + plan_slice_start(plan, SEND_SLICED, peer);
      messages[count++] = (struct message){slice, plan->bytes, peer, true};
    }
    if (IS_SOURCE(*plan, peer) && IS_TARGET(*plan, rank)) {
      char *slice = (char *)task->recv + plan_slice_start(plan, RECV_SLICED, peer);
      messages[count++] = (struct message){slice, plan->bytes, peer, false};
    }
  }
  return count;
}

static size_t most_messages(const struct task *task) {
  return task->messages ? (size_t)task->message_count : (size_t)2 * task->schedule.plan.rank_count;
}

// Queues the rank's copies to itself, and leaves the rest in `space`.
static ncclResult_t prepare(const struct task *task, struct message *space, struct copy_job *job) {
  struct task spelt = *task;
  if (!task->messages) {
    spelt.messages = space;
    spelt.message_count = spell_as_messages(task, space);
  }
  TRY(queue_own_copies(&spelt));
  *job = (struct copy_job){task->seat, &task->queue, space, 0};
  for (int i = 0; i < spelt.message_count; i++) {
    if (spelt.messages[i].peer != task->seat->rank) space[job->count++] = spelt.messages[i];
  }
  return ncclSuccess;
}

static ncclResult_t queue_jobs(const struct launches *all, struct message *space) {
  struct copy_job jobs[MAX_RANKS];
  for (int i = 0; i < all->task_count; i++) {
    TRY(prepare(all->tasks[i], space, &jobs[i]));
    space += most_messages(all->tasks[i]);
  }
  return copies_queue(jobs, all->task_count);
}

ncclResult_t queue_by_copies(const struct launches *all) {
  if (copies_need_stage(all->crew)) TRY(stage_require(&all->crew->transport));
  size_t count = most_messages(all->tasks[0]);
  for (int i = 1; i < all->task_count; i++) count += most_messages(all->tasks[i]);
  struct message *space = calloc(count, sizeof *space);
  if (!space) return FAIL_NO_MEMORY();
  const ncclResult_t result = queue_jobs(all, space);
  free(space);
  return result;
}
