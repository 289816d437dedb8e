// Queues the kernels for Send and Recv.
#include <limits.h>
#include <stdlib.h>

#include "coll/arguments.h"
#include "coll/grid.h"
#include "coll/lanes.h"
#include "coll/launch.h"
#include "coll/stage_wait.h"
#include "core/config.h"
#include "core/error.h"

// With every wanted block's work counted as a pass.
enum { PASSES_FOR_AN_USHER = 8 };

// A launch's messages that are still to be queued.
struct backlog {
  struct routed_message *next;
  int count;
  bool has_wave;
};

static char *find_view(const struct task *task, const struct routed_message *routed) {
  const struct crew *crew = task->seat->crew;
  const struct site_rank *peer = &crew->transport.site.ranks[routed->peer];
  if (crew->shape.algorithm != ALGO_AUTO && crew->shape.algorithm != ALGO_DIRECT) return NULL;
  if (peer->device == task->seat->device) return routed->message.buffer;
  uint64_t addresses[MAX_RANKS];
  if (!arguments_locate(task, routed->message.buffer, routed->message.bytes, addresses))
    return NULL;
  return (char *)addresses[peer->process];
}

static ncclResult_t route(const struct launch *launch, struct backlog *backlog) {
  const struct crew *crew = launch->tasks[0]->seat->crew;
  const uint32_t most_ring_bytes = plan_most_ring_bytes(&crew->shape, &crew->scratch);
  for (int i = 0; i < launch->count; i++) {
    const struct task *task = launch->tasks[i];
    struct routed_message *routed = backlog->next + backlog->count;
    backlog->count += lanes_route(task->messages, task->message_count, task->seat->rank,
                                  crew->shape.rank_count, routed);
    for (; routed < backlog->next + backlog->count; routed++) {
      if (routed->kind == LANE_COPIES || routed->message.bytes <= most_ring_bytes) continue;
      routed->message.view = find_view(task, routed);
      if (!routed->message.view) TRY(tasks_require_stage(launch->tasks, launch->count));
    }
  }
  lanes_order(backlog->next, backlog->count);
  return ncclSuccess;
}

static ncclResult_t refuse_crowd(void) {
  return FAIL(ncclInvalidUsage,
              "at most %d ranks of one process and partition can send and receive at once",
              MAX_MESSAGES_PER_LAUNCH / 2);
}

// A launch that has all ranks waits for none.
static int idle_blocks_of(const struct launch *launch) {
  const struct shape *shape = &launch->tasks[0]->seat->crew->shape;
  if (shape->on_cpu || launch->count == shape->rank_count) return INT_MAX;
  return grid_idle_blocks(launch->tasks[0]);
}

static int blocks_of(const struct exchange *exchange) {
  return exchange->entries[exchange->lane_count - 1].lane.end_block;
}

static ncclResult_t take_wave(struct launch *launch, struct backlog *backlog) {
  const struct crew *crew = launch->tasks[0]->seat->crew;
  struct kernel_launch *kernel = &launch->kernel;
  struct exchange *exchange = &kernel->args.exchange;
  const int size = lanes_wave_size(backlog->next, backlog->count);
  if (size == 0) return refuse_crowd();
  arguments_begin(kernel, launch->tasks[0]);
  exchange->most_ring_bytes = plan_most_ring_bytes(&crew->shape, &crew->scratch);
  exchange->window_bytes = plan_window_bytes(&crew->shape, &crew->scratch);
  exchange->takes_turns = crew->shape.takes_turns;
  exchange->start = EXCHANGE_BEGINS;
  exchange->is_usher = exchange->pauses = false;
  exchange->held_rank = exchange->hold_microseconds = 0;
  int room = 0;
  for (int i = 0; i < launch->count; i++) {
    const struct task *task = launch->tasks[i];
    room += task->room < task->max_blocks ? task->room : task->max_blocks;
    if (task->seat->options.hold_microseconds == 0) continue;
    exchange->held_rank = task->seat->rank;
    exchange->hold_microseconds = task->seat->options.hold_microseconds;
  }
  const uint64_t wanted = lanes_fill(backlog->next, size, crew->shape.on_cpu ? 1 : room, exchange);
  // A few more passes by few blocks take less than an usher.
  const int few = idle_blocks_of(launch);
  if (blocks_of(exchange) > few && exchange->lane_count <= few &&
      wanted <= (uint64_t)few * PASSES_FOR_AN_USHER)
    lanes_fill(backlog->next, size, few, exchange);
  exchange->heap = crew->transport.heaps.of_rank[exchange->entries[0].lane.rank];
  kernel->blocks = blocks_of(exchange) < room ? blocks_of(exchange) : room;
  kernel->args.head.is_usual = !crew->shape.takes_turns && exchange->hold_microseconds == 0 &&
                               kernel->blocks == blocks_of(exchange);
  kernel->used_bytes =
      offsetof(struct launch_args, exchange.entries) + (size * sizeof *exchange->entries);
  backlog->next += size;
  backlog->count -= size;
  return ncclSuccess;
}

static ncclResult_t usher_if_needed(struct launch *launch) {
  struct kernel_launch *kernel = &launch->kernel;
  struct exchange *exchange = &kernel->args.exchange;
  const int blocks = kernel->blocks;
  const int idle_blocks = idle_blocks_of(launch);
  if (blocks <= idle_blocks || launch->tasks[0]->seat->crew->shape.takes_turns) return ncclSuccess;
  const bool is_usual = kernel->args.head.is_usual;
  kernel->args.head.is_usual = false;
  exchange->is_usher = true;
  kernel->blocks = exchange->lane_count < idle_blocks ? exchange->lane_count : idle_blocks;
  TRY(launch_kernel(launch, kernel));
  kernel->args.head.is_usual = is_usual;
  exchange->is_usher = false;
  exchange->start = EXCHANGE_FOLLOWS_USHER;
  kernel->blocks = blocks;
  kernel->is_urgent = true;
  return ncclSuccess;
}

// A pass that advances is followed by one that finds nothing to do. With too few, the last launch
// spins, which is only slower.
static uint64_t count_passes(const struct exchange *exchange) {
  enum { TURNS_FOR_NOTICES = 2 };
  uint64_t most_turns = 0;
  int lanes = 0;
  for (int i = 0; i < exchange->lane_count; i++) {
    const struct lane *lane = &exchange->entries[i].lane;
    if (lane->kind == LANE_COPIES) continue;
    uint64_t turns = 1;
    uint64_t in_ring = 0;
    for (int j = 0; j < lane->message_count; j++) {
      const uint64_t bytes = exchange->entries[lane->first_message + j].message.bytes;
      if (bytes <= exchange->most_ring_bytes) {
        in_ring += bytes;
      } else {
        turns += TURNS_FOR_NOTICES + (bytes / exchange->window_bytes);
      }
    }
    turns += in_ring / exchange->most_ring_bytes;
    if (turns > most_turns) most_turns = turns;
    lanes++;
  }
  return lanes == 0 ? 0 : (2 * (lanes + most_turns)) - 3;
}

// Where processes take turns, a kernel that can do no more ends, and the stream waits for news.
static ncclResult_t queue_passes(struct launch *launch) {
  const struct seat *seat = launch->tasks[0]->seat;
  const uint32_t *gate = &seat->crew->transport.board.on_device->ranks[seat->rank].message_gate;
  struct kernel_launch *kernel = &launch->kernel;
  struct exchange *exchange = &kernel->args.exchange;
  const int blocks = kernel->blocks;
  exchange->pauses = true;
  for (uint64_t left = count_passes(exchange); left > 0; left--) {
    kernel->kernel = KERNEL_CLOSE_GATE;
    kernel->blocks = 1;
    launch->follows_kernel = false;
    TRY(launch_kernel(launch, kernel));
    kernel->kernel = KERNEL_MESSAGES;
    kernel->blocks = blocks;
    TRY(launch_kernel(launch, kernel));
    TRY(seat->device->backend->streams->await_gate(queue_of(launch), gate));
    launch->follows_kernel = false;
    exchange->start = EXCHANGE_RESUMES;
  }
  exchange->pauses = false;
  return ncclSuccess;
}

static ncclResult_t queue_wave(const struct launches *all, struct backlog *backlogs, bool *more) {
  // A gate is one rank's.
  const bool waits_in_stream = all->crew->shape.takes_turns && all->task_count == 1;
  *more = false;
  FOR_EACH_LAUNCH(launch, all) {
    struct backlog *backlog = &backlogs[launch - all->begin];
    backlog->has_wave = backlog->count > 0;
    if (!backlog->has_wave) continue;
    TRY(take_wave(launch, backlog));
    TRY(waits_in_stream ? queue_passes(launch) : usher_if_needed(launch));
    *more |= backlog->count > 0;
  }
  FOR_EACH_LAUNCH(launch, all) {
    if (backlogs[launch - all->begin].has_wave) TRY(launch_kernel(launch, &launch->kernel));
  }
  return ncclSuccess;
}

static ncclResult_t queue_waves(const struct launches *all, struct routed_message *space) {
  struct backlog backlogs[MAX_RANKS];
  FOR_EACH_LAUNCH(launch, all) {
    struct backlog *backlog = &backlogs[launch - all->begin];
    *backlog = (struct backlog){.next = space};
    TRY(route(launch, backlog));
    space += backlog->count;
  }
  for (bool more = true; more;) TRY(queue_wave(all, backlogs, &more));
  return ncclSuccess;
}

ncclResult_t queue_exchange(const struct launches *all) {
  // Launches on the CPU would run one after the other.
  if (!all->backend->streams && all->end - all->begin > 1) return refuse_crowd();
  size_t count = 0;
  for (int i = 0; i < all->task_count; i++) count += all->tasks[i]->message_count;
  struct routed_message few[MAX_MESSAGES_PER_LAUNCH];
  if (count <= MAX_MESSAGES_PER_LAUNCH) return queue_waves(all, few);
  struct routed_message *many = calloc(count, sizeof *many);
  if (!many) return FAIL_NO_MEMORY();
  const ncclResult_t result = queue_waves(all, many);
  free(many);
  return result;
}
