#include "coll/grid.h"

#include "core/error.h"

// Half of what fits, which leaves room for a second communicator.
enum { BLOCKS_PER_UNIT = RESIDENT_BLOCKS_PER_UNIT / 2 };

static bool overlap(const struct unit_set *a, const struct unit_set *b) {
  uint64_t common = 0;
  for (size_t i = 0; i < sizeof a->mask / sizeof *a->mask; i++) common |= a->mask[i] & b->mask[i];
  return common != 0;
}

// Siblings are taken to be where they last were, or said they would be.
static int count_sharers(const struct task *task) {
  const struct crew *crew = task->seat->crew;
  int sharers = 1 + task->seat->foreign_sharers;
  for (int rank = 0; crew->shares_a_gpu && rank < crew->shape.rank_count; rank++) {
    const struct seat *sibling = crew->seats[rank];
    if (!sibling || sibling == task->seat || sibling->device != task->seat->device) continue;
    const struct queue *queue = sibling->waiting ? &sibling->waiting->queue : &sibling->last_queue;
    sharers += overlap(&queue->units, &task->queue.units);
  }
  return sharers;
}

ncclResult_t grid_find_room(struct task *task) {
  task->room = 1;
  if (task->seat->crew->shape.on_cpu) return ncclSuccess;
  const int units = task->queue.units.count;
  const int sharers = count_sharers(task);
  if (sharers > RESIDENT_BLOCKS_PER_UNIT * units) {
    return FAIL(ncclInvalidUsage, "%d ranks cannot run at once on %d compute units; %d can",
                sharers, units, RESIDENT_BLOCKS_PER_UNIT * units);
  }
  if (BLOCKS_PER_UNIT * units > sharers) task->room = BLOCKS_PER_UNIT * units / sharers;
  // Blocks of many processes on one unit slow each other by microseconds, which only a long call
  // makes up for. The extra block checks the headers, where not all do.
  if (task->seat->foreign_sharers > 1 && !task->schedule.plan.streaming) {
    task->room = (task->room / BLOCKS_PER_UNIT) +
                 (task->room < BLOCKS_PER_UNIT || !task->schedule.plan.tries_direct);
  }
  return ncclSuccess;
}

int grid_blocks(const struct task *task, bool hopes_for_direct) {
  const struct seat_options *options = &task->seat->options;
  const struct schedule *schedule = &task->schedule;
  int blocks = hopes_for_direct ? schedule->useful_direct_blocks : schedule->useful_blocks;
  if (blocks < options->min_blocks) blocks = options->min_blocks;
  if (blocks > options->max_blocks) blocks = options->max_blocks;
  return blocks < task->room ? blocks : task->room;
}
