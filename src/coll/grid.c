#include "coll/grid.h"

#include "core/error.h"
#include "topology/tenants.h"

// Half of what fits, which leaves room for a second communicator.
enum { BLOCKS_PER_UNIT = RESIDENT_BLOCKS_PER_UNIT / 2 };

static bool overlap(const struct unit_set *a, const struct unit_set *b) {
  uint64_t common = 0;
  for (size_t i = 0; i < sizeof a->mask / sizeof *a->mask; i++) common |= a->mask[i] & b->mask[i];
  return common != 0;
}

// Processes outside this communicator may be running their own.
static int count_foreigners(const struct seat *seat) {
  const int other_tenants = tenants_count(seat->device) - 1;
  return seat->foreign_sharers > other_tenants ? seat->foreign_sharers : other_tenants;
}

// A matrix product's block needs a unit to itself. If waiting blocks were on all of them, a peer
// that still has one to run would never come.
static int most_units_held(int units) {
  return units - ((units + 15) / 16);
}

// Siblings are taken to be where they last were, or said they would be.
static int count_sharers(const struct task *task, int foreigners) {
  const struct crew *crew = task->seat->crew;
  int sharers = 1 + foreigners;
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
  const int foreigners = count_foreigners(task->seat);
  const int sharers = count_sharers(task, foreigners);
  if (sharers > RESIDENT_BLOCKS_PER_UNIT * units) {
    return FAIL(ncclInvalidUsage, "%d ranks cannot run at once on %d compute units; %d can",
                sharers, units, RESIDENT_BLOCKS_PER_UNIT * units);
  }
  if (BLOCKS_PER_UNIT * units > sharers) task->room = BLOCKS_PER_UNIT * units / sharers;
  if (foreigners == 0) return ncclSuccess;
  const struct plan *plan = &task->schedule.plan;
  // Blocks of many processes on one unit slow each other by microseconds, which only a long call
  // makes up for. The extra block checks the headers, where not all do.
  const bool is_short = !plan->streaming || (!task->schedule.is_long && task->queue.capture != 0);
  if (foreigners > 1 && is_short) {
    task->room =
        (task->room / BLOCKS_PER_UNIT) + (task->room < BLOCKS_PER_UNIT || !plan->tries_direct);
  } else if (crew_count() > RESIDENT_BLOCKS_PER_UNIT / BLOCKS_PER_UNIT) {
    task->room = (task->room + 1) / BLOCKS_PER_UNIT;
  }
  const int without_usher = most_units_held(units) / foreigners;
  if (is_short && without_usher > 0 && task->room > without_usher) task->room = without_usher;
  return ncclSuccess;
}

int grid_blocks(const struct task *task, bool hopes_for_direct) {
  const struct schedule *schedule = &task->schedule;
  int blocks = hopes_for_direct ? schedule->useful_direct_blocks : schedule->useful_blocks;
  if (blocks < task->min_blocks) blocks = task->min_blocks;
  if (blocks > task->max_blocks) blocks = task->max_blocks;
  return blocks < task->room ? blocks : task->room;
}

// An usher costs a few microseconds, so a short collective in a graph gets one only against a
// deadlock. Its peers are seldom far behind.
bool grid_needs_usher(const struct task *task, int blocks) {
  const struct shape *shape = &task->seat->crew->shape;
  if (shape->on_cpu || shape->takes_turns || blocks == 1) return false;
  const int units = task->queue.units.count;
  const int foreigners = count_foreigners(task->seat);
  if (task->schedule.is_long) return blocks > grid_idle_blocks(task);
  const int held = blocks * foreigners;
  return held * crew_count() > most_units_held(units) ||
         (task->queue.capture == 0 && 2 * held > units);
}

int grid_idle_blocks(const struct task *task) {
  const int blocks = task->queue.units.count / (2 * (count_foreigners(task->seat) + 1));
  return blocks > 1 ? blocks : 1;
}
