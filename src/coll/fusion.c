#include "coll/fusion.h"

#include "coll/arguments.h"
#include "coll/launch.h"
#include "core/log.h"
#include "core/overlap.h"

// A scaled sum would have to wait for its peers' scalars before it starts.
static bool is_fusable(const struct task *task) {
  const struct plan *plan = &task->schedule.plan;
  return plan_is_brief(plan) && plan->operation != OPERATION_SCALED_SUM && !task->bias &&
         !task->by_copies && !task->launch_event;
}

static bool writes_into(const struct task *writer, const void *buffer, uint64_t bytes) {
  return writer->recv && buffer &&
         buffers_overlap(writer->recv, plan_buffer_bytes(&writer->schedule.plan, RECV_SLICED),
                         buffer, bytes);
}

static bool depends_on(const struct task *later, const struct task *earlier) {
  return writes_into(earlier, later->send, plan_buffer_bytes(&later->schedule.plan, SEND_SLICED)) ||
         writes_into(earlier, later->recv, plan_buffer_bytes(&later->schedule.plan, RECV_SLICED)) ||
         writes_into(later, earlier->send, plan_buffer_bytes(&earlier->schedule.plan, SEND_SLICED));
}

static int length_of(const struct task *task) {
  int length = 0;
  for (; task; task = task->next_fused) length++;
  return length;
}

static struct task *list_of(struct task *const *firsts, int count, const struct seat *seat) {
  for (int i = 0; i < count; i++) {
    if (firsts[i]->seat == seat) return firsts[i];
  }
  return NULL;
}

static bool can_follow(struct task *const *firsts, int count, const struct task *next) {
  const struct task *own = list_of(firsts, count, next->seat);
  if (!own || !is_fusable(own) || !is_fusable(next) ||
      !queues_are_one_stream(&own->queue, &next->queue)) {
    return false;
  }
  for (int i = 0; i < count; i++) {
    if (!queues_are_one_stream(&firsts[i]->queue, &next->queue)) continue;
    for (const struct task *earlier = firsts[i]; earlier; earlier = earlier->next_fused) {
      if (depends_on(next, earlier)) return false;
    }
  }
  return true;
}

bool fusion_append(struct task *const *firsts, int count, struct task *const *next,
                   int next_count) {
  if (next_count != count || length_of(firsts[0]) == MAX_FUSED_CALLS) return false;
  for (int i = 0; i < count; i++) {
    if (!can_follow(firsts, count, next[i])) return false;
  }
  for (int i = 0; i < count; i++) {
    struct task *last = list_of(firsts, count, next[i]->seat);
    while (last->next_fused) last = last->next_fused;
    last->next_fused = next[i];
  }
  return true;
}

void fusion_settle_length(struct task *const *tasks, int count) {
  int length = MAX_FUSED_CALLS;
  for (int i = 0; i < count && length > 1; i++) {
    if (length_of(tasks[i]) < length) length = length_of(tasks[i]);
    int rows = 1;
    for (int other = i + 1; other < count && length > 1; other++)
      rows += queues_can_share_launch(&tasks[i]->queue, &tasks[other]->queue);
    if (rows * length > MAX_FUSED_PER_LAUNCH) length = MAX_FUSED_PER_LAUNCH / rows;
  }
  for (int i = 0; i < count; i++) tasks[i]->length = length > 1 ? length : 1;
}

bool fusion_skip_launched(struct task **tasks, int count) {
  for (int i = 0; i < count; i++) {
    for (int left = tasks[i]->length; left > 0; left--) tasks[i] = tasks[i]->next_fused;
  }
  return tasks[0] != NULL;
}

static struct fused_call entry_of(const struct task *task) {
  const struct plan *plan = &task->schedule.plan;
  return (struct fused_call){.heap = task->seat->crew->transport.heaps.of_rank[task->seat->rank],
                             .send = task->send,
                             .recv = task->recv,
                             .reciprocal = plan->reciprocal,
                             .count = plan->signature.count,
                             .kind = plan->signature.kind,
                             .bytes = plan->bytes,
                             .rank = task->seat->rank,
                             .collective = plan->collective,
                             .root = plan->root,
                             .element = plan->element,
                             .operation = plan->operation,
                             .is_signed = plan->is_signed};
}

void fusion_fill(struct kernel_launch *launch, struct task *const *tasks, int count) {
  const int length = tasks[0]->length;
  arguments_begin(launch, tasks[0]);
  launch->kernel = KERNEL_FUSED;
  launch->calls = count;
  launch->blocks = length;
  launch->args.head.later_calls = length - 1;
  for (int row = 0; row < count; row++) {
    const struct task *task = tasks[row];
    INFO(SUBSYS_TUNING, "%d calls on rank %d are fused", length, task->seat->rank);
    if (task->room < launch->blocks) launch->blocks = task->room;
    for (int i = 0; i < length; i++, task = task->next_fused) {
      launch->args.fused[(row * length) + i] = entry_of(task);
      if (task->max_blocks < launch->blocks) launch->blocks = task->max_blocks;
    }
  }
  launch->used_bytes =
      offsetof(struct launch_args, fused) + (sizeof(struct fused_call) * count * length);
}
