#include "coll/arguments.h"

#include "coll/grid.h"
#include "core/log.h"

enum { VIEW_CAPACITY = sizeof((struct launch_args *)0)->views / sizeof(struct view) };

bool arguments_locate(const struct task *task, const void *buffer, size_t bytes,
                      uint64_t *addresses) {
  const bool for_graph = task->queue.capture != 0 && task->seat->options.shares_for_graphs;
  return exports_locate(&task->seat->crew->transport.exports, task->seat->rank,
                        for_graph ? &task->queue : NULL, buffer, bytes, addresses);
}

// Only the buffers that peers touch have to be in their reach.
static bool fill_views(const struct task *task, struct view *views) {
  const struct site *site = &task->seat->crew->transport.site;
  const struct plan *plan = &task->schedule.plan;
  const bool is_read = task->send && !HAS_FLOW(*plan, RECV_SLICED);
  const bool is_written =
      task->recv && (HAS_FLOW(*plan, RECV_SLICED) || !HAS_FLOW(*plan, SEND_SLICED));
  uint64_t sends[MAX_RANKS];
  uint64_t recvs[MAX_RANKS];
  if ((is_read &&
       !arguments_locate(task, task->send, plan_buffer_bytes(plan, SEND_SLICED), sends)) ||
      (is_written &&
       !arguments_locate(task, task->recv, plan_buffer_bytes(plan, RECV_SLICED), recvs))) {
    return false;
  }
  for (int peer = 0; peer < site->rank_count; peer++) {
    const int process = site->ranks[peer].process;
    views[peer] = (struct view){is_read ? sends[process] : 0, is_written ? recvs[process] : 0};
  }
  return true;
}

static enum reach find_reach(const struct task *task, struct launch_args *args, int first_view) {
  const struct shape *shape = &task->seat->crew->shape;
  if (!task->schedule.plan.tries_direct) return REACH_NONE;
  if (shape->one_address_space) return REACH_SAME_ADDRESS;
  const bool fits = first_view + shape->rank_count <= VIEW_CAPACITY;
  return fits && fill_views(task, &args->views[first_view]) ? REACH_BY_VIEWS : REACH_NONE;
}

static void log_choice(const struct task *task, enum reach reach, int blocks) {
  const struct plan *plan = &task->schedule.plan;
  char line[256] = "";
  struct text text = TEXT_IN(line);
  signature_describe(plan->signature, &text);
  text_append(&text, " on rank %d, %d blocks: ", task->seat->rank, blocks);
  if (reach == REACH_SAME_ADDRESS) {
    text_append(&text, "direct, as all buffers are reachable");
  } else if (reach == REACH_BY_VIEWS) {
    text_append(&text, "direct if the other ranks' buffers are reachable too, else %s",
                plan_algorithm_name(plan));
  } else {
    text_append(&text, "%s%s", plan_algorithm_name(plan),
                plan->tries_direct ? ", as this rank's buffers are not shared" : "");
  }
  log_write_info("%s", line);
}

void arguments_begin(struct kernel_launch *launch, const struct task *task) {
  const struct schedule *schedule = &task->schedule;
  launch->kernel = schedule->kernel;
  launch->blocks = launch->calls = 1;
  launch->may_start_early = launch->is_urgent = false;
  launch->args.head = (struct launch_head){.plan = schedule->plan,
                                           .layout = schedule->layout,
                                           .stage_layout = schedule->stage_layout,
                                           .stage = task->seat->crew->transport.stage.base,
                                           .end_step = schedule->plan.steps};
}

void arguments_fill(struct kernel_launch *launch, struct task *const *tasks, int count) {
  struct launch_args *args = &launch->args;
  const struct plan *plan = &tasks[0]->schedule.plan;
  const struct shape *shape = &tasks[0]->seat->crew->shape;
  arguments_begin(launch, tasks[0]);
  args->head.is_usual = !shape->on_cpu && !shape->takes_turns && plan->operation == OPERATION_SUM &&
                        plan->algorithm != ALGORITHM_ENGINES &&
                        plan->algorithm != ALGORITHM_WHOLE &&
                        (plan->rounds == 1 || plan->algorithm == ALGORITHM_STAGED);
  launch->calls = count;
  launch->blocks = MAX_BLOCKS;
  int views =
      (int)(((count * sizeof(struct rank_call)) + sizeof(struct view) - 1) / sizeof(struct view));
  for (int i = 0; i < count; i++) {
    const struct task *task = tasks[i];
    const struct seat *seat = task->seat;
    const enum reach reach = find_reach(task, args, views);
    args->calls[i] = (struct rank_call){.heap = seat->crew->transport.heaps.of_rank[seat->rank],
                                        .send = task->send,
                                        .recv = task->recv,
                                        .scalar = task->scalar,
                                        .rank = seat->rank,
                                        .first_view = views,
                                        .hold_microseconds = seat->options.hold_microseconds,
                                        .reach = reach,
                                        .scalar_is_address = task->scalar_is_address};
    if (reach == REACH_BY_VIEWS) views += plan->rank_count;
    if (seat->options.hold_microseconds != 0) args->head.is_usual = false;
    const int blocks = grid_blocks(task, reach != REACH_NONE);
    if (blocks < launch->blocks) launch->blocks = blocks;
    if (log_wants_info(SUBSYS_TUNING)) log_choice(task, reach, blocks);
  }
  launch->used_bytes = offsetof(struct launch_args, views) + (views * sizeof(struct view));
}
