// Starts one call for some of a crew's ranks. Those on one partition share a launch.
// Streams share hardware queues, so each phase is queued for all launches before the next begins:
// anything that waits for one kernel could otherwise hold up its peer.
#include <stdlib.h>
#include <string.h>

#include "coll/arguments.h"
#include "core/error.h"

// It runs in the stream of its first task.
struct launch {
  struct task **tasks;
  int count;
  struct graph_node *last_node;
  struct kernel_launch kernel;
};

struct launches {
  struct crew *crew;
  const struct backend *backend;
  struct launch *begin;
  struct launch *end;
};

#define FOR_EACH_LAUNCH(launch, all) \
  for (struct launch * (launch) = (all)->begin; (launch) < (all)->end; (launch)++)

static const struct queue *queue_of(const struct launch *launch) {
  return &launch->tasks[0]->queue;
}

static bool can_share_launch(const struct queue *a, const struct queue *b) {
  return a->device == b->device && a->capture == b->capture &&
         a->units.green_context == b->units.green_context &&
         memcmp(a->units.mask, b->units.mask, sizeof a->units.mask) == 0;
}

// Moves the tasks that can join the first one's launch to the front, and counts them.
static int gather(struct task **tasks, int count) {
  int size = 1;
  for (int i = 1; i < count && size < MAX_RANKS_PER_LAUNCH; i++) {
    if (!can_share_launch(&tasks[0]->queue, &tasks[i]->queue)) continue;
    struct task *joiner = tasks[i];
    tasks[i] = tasks[size];
    tasks[size++] = joiner;
  }
  return size;
}

static ncclResult_t check_partitions_differ(const struct launches *all) {
  FOR_EACH_LAUNCH(launch, all) {
    for (const struct launch *earlier = all->begin; earlier < launch; earlier++) {
      if (can_share_launch(queue_of(earlier), queue_of(launch))) {
        return FAIL(ncclInvalidUsage, "a process can have at most %d ranks on one partition",
                    MAX_RANKS_PER_LAUNCH);
      }
    }
  }
  return ncclSuccess;
}

static ncclResult_t await_inputs(struct launch *launch) {
  bool added_wait = false;
  for (int i = 0; i < launch->count; i++) {
    struct task *task = launch->tasks[i];
    TRY(order_before_call(&task->seat->order, &task->queue, &added_wait));
    TRY(order_link(&task->seat->order, &task->queue, queue_of(launch)));
    added_wait |= task->queue.id != queue_of(launch)->id;
  }
  launch->kernel.may_start_early = !added_wait;
  return ncclSuccess;
}

static ncclResult_t release_outputs(const struct backend *backend, struct launch *launch) {
  launch->last_node = NULL;
  if (queue_of(launch)->capture != 0) {
    TRY(backend->streams->last_node(queue_of(launch), &launch->last_node));
  }
  for (int i = 0; i < launch->count; i++) {
    struct task *task = launch->tasks[i];
    TRY(order_link(&task->seat->order, queue_of(launch), &task->queue));
    TRY(order_after_call(&task->seat->order, &task->queue, launch->last_node));
  }
  return ncclSuccess;
}

static ncclResult_t run_steps(const struct launches *all, int first, int end) {
  FOR_EACH_LAUNCH(launch, all) {
    launch->kernel.args.head.first_step = first;
    launch->kernel.args.head.end_step = end;
    TRY(all->backend->launch(queue_of(launch), &launch->kernel));
  }
  return ncclSuccess;
}

// Holds the streams, and so frees the GPU for the other processes, until all ranks are at a step.
static ncclResult_t wait_in_stream(const struct launches *all, int step) {
  FOR_EACH_LAUNCH(launch, all) {
    struct kernel_launch knock = launch->kernel;
    knock.kernel = KERNEL_KNOCK;
    knock.blocks = 1;
    knock.may_start_early = false;
    knock.args.head.first_step = step;
    TRY(all->backend->launch(queue_of(launch), &knock));
    launch->kernel.may_start_early = false;
  }
  const struct board *board = all->crew->transport.board.on_device;
  FOR_EACH_LAUNCH(launch, all) {
    TRY(all->backend->streams->await_gate(queue_of(launch),
                                          &board->ranks[launch->tasks[0]->seat->rank].gate));
  }
  return ncclSuccess;
}

static ncclResult_t ship_for(const struct task *task, const struct queue *queue, int step) {
  struct seat *seat = task->seat;
  partcclTransfer_t transfers[2 * MAX_RANKS];
  // A call is over only when its peers have all that it owes them, so that its rank may then leave.
  const struct freight freight = {
      transfers,
      plan_shipment(&task->schedule, seat->crew->transport.heaps.of_rank, seat->rank, task->send,
                    step, transfers),
      .shuns_queues = seat->crew->shape.engines == ENGINES_IN_STREAM,
      .drains = step == plan_last_shipping_step(&task->schedule.plan)};
  return engines_ship(&seat->engines, queue, &freight);
}

static bool is_by_engines(const struct task *task) {
  return task->schedule.plan.algorithm == ALGORITHM_ENGINES;
}

// Runs the steps from `first` on with a launch each.
static ncclResult_t run_step_by_step(const struct launches *all, const struct task *task,
                                     int first) {
  for (int step = first; step < task->schedule.plan.steps; step++) {
    if (step > 0 && all->backend->streams && all->crew->shape.takes_turns)
      TRY(wait_in_stream(all, step));
    TRY(run_steps(all, step, step + 1));
    if (!is_by_engines(task)) continue;
    FOR_EACH_LAUNCH(launch, all) {
      launch->kernel.may_start_early = false;
      for (int i = 0; i < launch->count; i++)
        TRY(ship_for(launch->tasks[i], queue_of(launch), step));
    }
  }
  return ncclSuccess;
}

// A lone rank's input is its result, unless it is scaled.
static bool only_copies(const struct task *task) {
  const struct plan *plan = &task->schedule.plan;
  return plan->rank_count == 1 && plan->operation != OPERATION_SCALED_SUM;
}

static ncclResult_t copy(const struct task *task) {
  return task->queue.device->backend->copy(&task->queue, task->recv, task->send,
                                           task->schedule.plan.bytes);
}

// Ranks that share this thread take each step in turn, so none waits for another of them.
static ncclResult_t run_on_cpu(const struct launches *all, const struct task *first,
                               int task_count) {
  if (only_copies(first)) return copy(first);
  // Step 0 never waits, so on its own it sends the data before any header is awaited.
  TRY(run_steps(all, 0, 1));
  if (task_count > 1 || is_by_engines(first)) return run_step_by_step(all, first, 1);
  return run_steps(all, 1, first->schedule.plan.steps);
}

static ncclResult_t queue_kernels(const struct launches *all, const struct task *first) {
  if (only_copies(first)) return copy(first);
  if (all->crew->shape.takes_turns || is_by_engines(first)) return run_step_by_step(all, first, 0);
  return run_steps(all, 0, first->schedule.plan.steps);
}

static ncclResult_t queue_on_gpu(const struct launches *all, const struct task *first) {
  TRY(check_partitions_differ(all));
  FOR_EACH_LAUNCH(launch, all) TRY(await_inputs(launch));
  TRY(queue_kernels(all, first));
  FOR_EACH_LAUNCH(launch, all) TRY(release_outputs(all->backend, launch));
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

static void describe(struct launch *launch, struct task **tasks, int count) {
  launch->tasks = tasks;
  launch->count = count;
  arguments_fill(&launch->kernel, tasks, count);
}

static ncclResult_t start(struct launch *launches, int launch_count, int task_count) {
  const struct task *first = launches->tasks[0];
  const struct launches all = {first->seat->crew, first->queue.device->backend, launches,
                               launches + launch_count};
  return all.backend->streams ? queue_on_gpu(&all, first) : run_on_cpu(&all, first, task_count);
}

static ncclResult_t start_several(struct task **tasks, int count) {
  struct launch *launches = malloc(count * sizeof *launches);
  if (!launches) return FAIL_NO_MEMORY();
  int launch_count = 0;
  int done = 0;
  do {
    const int size = gather(tasks + done, count - done);
    describe(&launches[launch_count++], tasks + done, size);
    done += size;
  } while (done < count);
  const ncclResult_t result = start(launches, launch_count, count);
  free(launches);
  return result;
}

ncclResult_t tasks_launch(struct task **tasks, int count) {
  if (!all_agree(tasks, count)) {
    for (int i = 0; i < count; i++) tasks[i]->seat->was_refused = true;
    return ncclSuccess;
  }
  if (gather(tasks, count) < count) return start_several(tasks, count);
  // Most calls need one launch, and then nothing is allocated.
  struct launch only;
  describe(&only, tasks, count);
  return start(&only, 1, count);
}
