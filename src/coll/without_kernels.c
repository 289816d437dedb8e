// Hands messages, and the collectives that only move data, to the copy engines.
#include <stdlib.h>

#include "coll/copies.h"
#include "coll/copies_plan.h"
#include "coll/launch.h"
#include "core/error.h"

static size_t most_messages(const struct task *task) {
  return task->messages ? (size_t)task->message_count : (size_t)2 * task->schedule.plan.rank_count;
}

// Queues the rank's copies to itself, and leaves the rest in `space`.
static ncclResult_t prepare(const struct task *task, struct message *space, struct copy_job *job) {
  struct task spelt = *task;
  const struct plan *plan = &task->schedule.plan;
  *job = (struct copy_job){task->seat, &task->queue, .messages = space};
  if (!task->messages) {
    job->collective = plan->signature;
    spelt.messages = space;
    spelt.message_count = plan_messages(plan, task->seat->rank, task->send, task->recv, space);
  }
  TRY(queue_own_copies(&spelt));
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
  if (copies_need_stage(all->crew)) TRY(stage_require(&all->crew->transport, (struct lookout){0}));
  size_t count = most_messages(all->tasks[0]);
  for (int i = 1; i < all->task_count; i++) count += most_messages(all->tasks[i]);
  struct message few[USUAL_MESSAGE_ENDS];
  if (count <= USUAL_MESSAGE_ENDS) return queue_jobs(all, few);
  struct message *space = calloc(count, sizeof *space);
  if (!space) return FAIL_NO_MEMORY();
  const ncclResult_t result = queue_jobs(all, space);
  free(space);
  return result;
}
