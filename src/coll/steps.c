// Queues the steps of a collective: as one kernel where ranks run at the same time, or else one by
// one.
#include "coll/arguments.h"
#include "coll/fusion.h"
#include "coll/grid.h"
#include "coll/launch.h"
#include "coll/stage_wait.h"
#include "core/error.h"

static ncclResult_t run_steps(const struct launches *all, int first, int end) {
  FOR_EACH_LAUNCH(launch, all) {
    launch->kernel.args.head.first_step = first;
    launch->kernel.args.head.end_step = end;
    TRY(launch_kernel(launch, &launch->kernel));
  }
  return ncclSuccess;
}

// With one block for each rank.
static ncclResult_t run_small_kernel(struct launch *launch, int kernel, int step) {
  struct kernel_launch small;
  arguments_begin(&small, launch->tasks[0]);
  small.kernel = kernel;
  small.calls = launch->count;
  small.args.head.first_step = step;
  small.args.head.later_calls = launch->kernel.args.head.later_calls;
  for (int i = 0; i < launch->count; i++) {
    const struct seat *seat = launch->tasks[i]->seat;
    small.args.calls[i] = (struct rank_call){
        .heap = seat->crew->transport.heaps.of_rank[seat->rank], .rank = seat->rank};
  }
  small.used_bytes = offsetof(struct launch_args, calls) + (small.calls * sizeof(struct rank_call));
  return launch_kernel(launch, &small);
}

// Holds the streams, and so frees the GPU for the other processes, until all ranks are at a step.
static ncclResult_t wait_in_stream(const struct launches *all, int step) {
  FOR_EACH_LAUNCH(launch, all) {
    launch->follows_kernel = false;
    TRY(run_small_kernel(launch, KERNEL_KNOCK, step));
    launch->follows_kernel = false;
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
      plan_shipment(&task->schedule, seat->crew->transport.heaps.of_rank,
                    seat->crew->transport.stage.base, seat->rank, task->send, step, transfers),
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
      launch->follows_kernel = false;
      for (int i = 0; i < launch->count; i++)
        TRY(ship_for(launch->tasks[i], queue_of(launch), step));
    }
  }
  return ncclSuccess;
}

// Ranks that share this thread take each step in turn, so none waits for another of them.
static ncclResult_t run_on_cpu(const struct launches *all, const struct task *first) {
  // Step 0 never waits, so on its own it sends the data before any header is awaited.
  TRY(run_steps(all, 0, 1));
  if (all->task_count > 1 || is_by_engines(first)) return run_step_by_step(all, first, 1);
  return run_steps(all, 1, first->schedule.plan.steps);
}

static ncclResult_t queue_on_gpu(const struct launches *all, const struct task *first) {
  if (all->crew->shape.takes_turns || is_by_engines(first)) return run_step_by_step(all, first, 0);
  FOR_EACH_LAUNCH(launch, all) {
    // A launch that has all ranks waits for none.
    if (launch->count == all->crew->shape.rank_count ||
        !grid_needs_usher(launch->tasks[0], launch->kernel.blocks * launch->count)) {
      continue;
    }
    TRY(run_small_kernel(launch, KERNEL_USHER, 0));
    launch->kernel.is_urgent = true;
  }
  return run_steps(all, 0, first->schedule.plan.steps);
}

ncclResult_t queue_collective(const struct launches *all) {
  const struct task *first = all->tasks[0];
  if (first->schedule.may_use_stage) TRY(tasks_require_stage(all->tasks, all->task_count));
  FOR_EACH_LAUNCH(launch, all) {
    (first->length > 1 ? fusion_fill : arguments_fill)(&launch->kernel, launch->tasks,
                                                       launch->count);
  }
  TRY(all->backend->streams ? queue_on_gpu(all, first) : run_on_cpu(all, first));
  FOR_EACH_LAUNCH(launch, all) {
    for (int i = 0; i < launch->count; i++) TRY(queue_bias(launch, launch->tasks[i]));
  }
  return ncclSuccess;
}
