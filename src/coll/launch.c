// Shares tasks among launches, and puts those in order with the ranks' other work.
#include "coll/launch.h"

#include <stdlib.h>
#include <string.h>

#include "coll/watch/issues.h"
#include "core/error.h"

bool queues_can_share_launch(const struct queue *a, const struct queue *b) {
  return a->device == b->device && a->capture == b->capture &&
         a->units.green_context == b->units.green_context &&
         memcmp(a->units.mask, b->units.mask, sizeof a->units.mask) == 0;
}

static bool can_share_launch(const struct task *a, const struct task *b) {
  return queues_can_share_launch(&a->queue, &b->queue) &&
         (!(a->keeps_to_its_stream || b->keeps_to_its_stream) ||
          queues_are_one_stream(&a->queue, &b->queue));
}

// Moves the tasks that can join the first one's launch to the front, and counts them.
static int gather(struct task **tasks, int count) {
  int size = 1;
  for (int i = 1; i < count && size < MAX_RANKS_PER_LAUNCH && !tasks[0]->by_copies; i++) {
    if (!can_share_launch(tasks[0], tasks[i])) continue;
    struct task *joiner = tasks[i];
    tasks[i] = tasks[size];
    tasks[size++] = joiner;
  }
  return size;
}

static ncclResult_t check_partitions_differ(const struct launches *all) {
  FOR_EACH_LAUNCH(launch, all) {
    for (const struct launch *earlier = all->begin; earlier < launch; earlier++) {
      if (can_share_launch(earlier->tasks[0], launch->tasks[0])) {
        return FAIL(ncclInvalidUsage, "a process can have at most %d ranks on one partition",
                    MAX_RANKS_PER_LAUNCH);
      }
    }
  }
  return ncclSuccess;
}

ncclResult_t launch_kernel(struct launch *launch, struct kernel_launch *kernel) {
  kernel->may_start_early = launch->follows_kernel;
  launch->follows_kernel = true;
  return queue_of(launch)->device->backend->launch(queue_of(launch), kernel);
}

static ncclResult_t await_inputs(const struct backend *backend, struct launch *launch) {
  bool added_wait = false;
  for (int i = 0; i < launch->count; i++) {
    struct task *task = launch->tasks[i];
    TRY(order_before_call(&task->seat->order, &task->queue, launch->count > 1, &added_wait));
    if (task->launch_event) TRY(backend->streams->record_foreign(&task->queue, task->launch_event));
    TRY(order_link(&task->seat->order, &task->queue, queue_of(launch)));
    added_wait |=
        task->queue.id != queue_of(launch)->id || task->awaits_other_streams || task->launch_event;
  }
  launch->follows_kernel = !added_wait;
  return ncclSuccess;
}

static ncclResult_t release_outputs(const struct backend *backend, const struct launch *launch) {
  struct graph_node *last_node = NULL;
  if (queue_of(launch)->capture != 0)
    TRY(backend->streams->last_node(queue_of(launch), &last_node));
  for (int i = 0; i < launch->count; i++) {
    struct task *task = launch->tasks[i];
    TRY(order_link(&task->seat->order, queue_of(launch), &task->queue));
    TRY(order_after_call(&task->seat->order, &task->queue, last_node));
  }
  return ncclSuccess;
}

static ncclResult_t queue_work(const struct launches *all) {
  const struct task *first = all->tasks[0];
  if (all->crew->shape.rank_count == 1) return queue_alone(all->begin);
  if (first->by_copies) return queue_by_copies(all);
  return first->messages ? queue_exchange(all) : queue_collective(all);
}

static ncclResult_t start(struct task **tasks, int count, struct launch *launches,
                          int launch_count) {
  const struct launches all = {
      tasks[0]->seat->crew,   tasks[0]->queue.device->backend, tasks, count, launches,
      launches + launch_count};
  if (!all.backend->streams) return queue_work(&all);
  if (!tasks[0]->by_copies) TRY(check_partitions_differ(&all));
  FOR_EACH_LAUNCH(launch, &all) TRY(await_inputs(all.backend, launch));
  TRY(queue_work(&all));
  FOR_EACH_LAUNCH(launch, &all) TRY(release_outputs(all.backend, launch));
  return ncclSuccess;
}

// Tasks that share a launch share its plan, so a kernel could not tell that they differ.
static bool all_agree(struct task *const *tasks, int count) {
  const struct signature first = tasks[0]->schedule.plan.signature;
  for (int i = 1; i < count; i++) {
    const struct signature other = tasks[i]->schedule.plan.signature;
    if (other.count == first.count && other.kind == first.kind) continue;
    board_mark_mismatch(&tasks[0]->seat->crew->transport.board, tasks[0]->seat->rank, first,
                        tasks[i]->seat->rank, other);
    return false;
  }
  return true;
}

static void assign(struct launch *launch, struct task **tasks, int count) {
  launch->tasks = tasks;
  launch->count = count;
  launch->follows_kernel = false;
}

static ncclResult_t start_several(struct task **tasks, int count) {
  struct launch *launches = malloc(count * sizeof *launches);
  if (!launches) return FAIL_NO_MEMORY();
  int launch_count = 0;
  int done = 0;
  do {
    const int size = gather(tasks + done, count - done);
    assign(&launches[launch_count++], tasks + done, size);
    done += size;
  } while (done < count);
  const ncclResult_t result = start(tasks, count, launches, launch_count);
  free(launches);
  return result;
}

ncclResult_t tasks_launch(struct task **tasks, int count) {
  for (int i = 0; i < count; i++) issues_log(tasks[i]);
  if (!all_agree(tasks, count)) {
    for (int i = 0; i < count; i++) tasks[i]->seat->was_refused = true;
    return ncclSuccess;
  }
  if (gather(tasks, count) < count) return start_several(tasks, count);
  // Most calls need one launch, and then nothing is allocated.
  struct launch only;
  assign(&only, tasks, count);
  return start(tasks, count, &only, 1);
}
