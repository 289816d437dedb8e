// Ranks of one process that share a GPU start a call together. A kernel that is launched alone can
// end up ahead of its own peer, in a stream or in a hardware queue, and then waits for ever.
// So their threads meet, and the last to come launches for all.
#include <sched.h>
#include <unistd.h>

#include "coll/counterparts.h"
#include "coll/fusion.h"
#include "coll/grid.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/log.h"
#include "core/thread.h"
#include "transport/waits.h"

enum {
  YIELD_MICROSECONDS = 2000,
  SLEEP_MICROSECONDS = 50,
  RECHECK_MICROSECONDS = 1000,
  PATIENCE_MICROSECONDS = 100000,
  // Nothing is known yet of the streams that siblings use.
  FIRST_CALL_PATIENCE_MICROSECONDS = 1000000,
};

// A thread that has waited for long, so that a sibling waiting for it elsewhere can give way.
struct waiter {
  struct waiter *next;
  pthread_t thread;
  const struct crew *crew;
};

static struct waiter *waiters;

static void set_listed(struct waiter *waiter, bool listed) {
  process_lock();
  struct waiter **link = &waiters;
  while (*link && *link != waiter) link = &(*link)->next;
  if (*link && !listed) *link = waiter->next;
  if (!*link && listed) *link = waiter;
  process_unlock();
}

static bool waits_elsewhere(const struct seat *seat) {
  bool found = false;
  process_lock();
  for (const struct waiter *waiter = waiters; waiter; waiter = waiter->next) {
    found |= waiter->crew != seat->crew && pthread_equal(waiter->thread, seat->driver);
  }
  process_unlock();
  return found;
}

static bool is_present(const struct seat *seat) {
  return board_presence(&seat->crew->transport.board, seat->rank) == RANK_PRESENT;
}

static bool is_awaited(const struct seat *sibling, const struct task *task) {
  return sibling && !pthread_equal(sibling->driver, task->seat->driver) &&
         counterpart_is_missing(task, sibling) && is_present(sibling);
}

// The ranks of this process on a seat's device, itself included.
static int count_neighbours(const struct seat *seat) {
  const struct crew *crew = seat->crew;
  int neighbours = 0;
  for (int rank = 0; rank < crew->shape.rank_count; rank++) {
    neighbours += crew->seats[rank] && crew->seats[rank]->device == seat->device;
  }
  return neighbours;
}

static bool lacks_queues(const struct seat *seat) {
  return count_neighbours(seat) > seat->device->hardware_queues;
}

static bool cannot_run_apart(const struct seat *sibling, const struct task *task) {
  if (sibling->device != task->queue.device) return false;
  const bool same_stream = sibling->has_called
                               ? queues_are_one_stream(&sibling->last_queue, &task->queue)
                               : !task->queue.stream;
  return same_stream || lacks_queues(sibling);
}

static bool should_wait(const struct task *task, const struct seat *sibling, int64_t waited) {
  if (!is_awaited(sibling, task) || !is_present(task->seat)) return false;
  if (waited > RECHECK_MICROSECONDS && waits_elsewhere(sibling)) return false;
  const int64_t patience =
      task->seat->has_called ? PATIENCE_MICROSECONDS : FIRST_CALL_PATIENCE_MICROSECONDS;
  return waited < patience || cannot_run_apart(sibling, task);
}

// The first sibling that the task, or one that it takes along, should wait for; or NULL.
static const struct seat *find_awaited(struct task *task, int64_t waited) {
  const struct crew *crew = task->seat->crew;
  if (!is_present(task->seat) || board_has_failed(&crew->transport.board)) return NULL;
  struct task *party[MAX_RANKS];
  party[0] = task;
  // In a collective all wait for the same siblings.
  const int count = task->messages ? counterparts_gather(task, party) : 1;
  for (int rank = 0; rank < crew->shape.rank_count; rank++) {
    for (int i = 0; i < count; i++) {
      if (should_wait(party[i], crew->seats[rank], waited)) return crew->seats[rank];
    }
  }
  return NULL;
}

// Whether the awaited call cannot come before this thread has gone on to its next.
static bool waits_for_itself(const struct task *own, const struct seat *awaited, int64_t waited) {
  for (int hops = 0; own->messages && hops < own->seat->crew->shape.rank_count; hops++) {
    if (!awaited || !awaited->waiting || !awaited->waiting->messages) break;
    if (pthread_equal(awaited->driver, own->seat->driver)) return true;
    awaited = find_awaited(awaited->waiting, waited);
  }
  return false;
}

static void warn_of_early_launch(const struct seat *seat) {
  static atomic_bool warned;
  if (!lacks_queues(seat) || atomic_exchange(&warned, true)) return;
  WARN(
      "rank %d's Send or Recv starts before a call that it depends on, and the streams of %d ranks "
      "on its GPU share %d hardware queues. It hangs if that call is queued behind it. Set "
      "CUDA_DEVICE_MAX_CONNECTIONS=32 (GPU_MAX_HW_QUEUES on AMD)",
      seat->rank, count_neighbours(seat), seat->device->hardware_queues);
}

static void note_wait(const struct task *task, const struct seat *awaited, int64_t waited) {
  const struct crew *crew = task->seat->crew;
  const struct shared_board *board = &crew->transport.board;
  char activity[HOST_ACTIVITY_BYTES] = "";
  struct text text = TEXT_IN(activity);
  text_append(&text, task->messages ? "starting a Send or Recv" : "starting ");
  if (!task->messages) signature_describe(task->schedule.plan.signature, &text);
  const uint64_t place = BULLETIN_READ(board->bulletin->ranks[task->seat->rank].log.count);
  for (int rank = 0; rank < crew->shape.rank_count; rank++) {
    if (crew->seats[rank] == awaited || should_wait(task, crew->seats[rank], waited))
      waits_note_on_host(board, task->seat->rank, rank, activity, place);
  }
}

static bool is_due(struct task *own, int64_t waited) {
  if (own->taken) return false;
  const struct seat *awaited = find_awaited(own, waited);
  if (!awaited) return true;
  if (waited > PATIENCE_MICROSECONDS) note_wait(own, awaited, waited);
  if (!waits_for_itself(own, awaited, waited)) return false;
  warn_of_early_launch(own->seat);
  return true;
}

static ncclResult_t check_not_behind_sibling(const struct task *task) {
  const struct crew *crew = task->seat->crew;
  for (int rank = 0; rank < crew->shape.rank_count; rank++) {
    const struct seat *sibling = crew->seats[rank];
    if (sibling && sibling != task->seat && sibling->has_called &&
        queues_are_one_stream(&sibling->last_queue, &task->queue) &&
        counterpart_is_ahead(task, sibling)) {
      return FAIL(ncclInvalidUsage,
                  "rank %d's call is queued behind rank %d's, which waits for it, in one stream. "
                  "Make the calls of ranks that share a stream in one group",
                  task->seat->rank, rank);
    }
  }
  return ncclSuccess;
}

// Under the crew's mutex: takes the tasks from their seats, and finds the room for their grids.
static ncclResult_t take(struct task **tasks, int count) {
  ncclResult_t result = ncclSuccess;
  fusion_settle_length(tasks, count);
  if (tasks[0]->messages && !tasks[0]->by_copies && count > 1)
    counterparts_set_apart(tasks, count, lacks_queues(tasks[0]->seat));
  for (int i = 0; i < count && result == ncclSuccess; i++) {
    result = check_not_behind_sibling(tasks[i]);
  }
  for (int i = 0; i < count; i++) {
    struct seat *seat = tasks[i]->seat;
    tasks[i]->taken = true;
    seat->waiting = NULL;
    seat->has_called = true;
    seat->last_queue = tasks[i]->queue;
    if (!tasks[i]->messages) counterparts_note_launch(tasks[i]);
  }
  for (int i = 0; i < count && result == ncclSuccess; i++) result = grid_find_room(tasks[i]);
  return result;
}

// Only once they are queued, or a sibling could put their other halves ahead of them.
static void note_messages(struct crew *crew, struct task *const *tasks, int count) {
  pthread_mutex_lock(&crew->mutex);
  for (int i = 0; i < count; i++) counterparts_note_launch(tasks[i]);
  pthread_mutex_unlock(&crew->mutex);
}

// Peers would wait for a call that never starts, so the rank counts as revoked.
static ncclResult_t finish(struct task **tasks, int count, ncclResult_t result) {
  struct crew *crew = tasks[0]->seat->crew;
  const bool is_news = crew->shares_a_gpu && tasks[0]->messages;
  if (result == ncclSuccess) result = tasks_launch(tasks, count);
  if (is_news) note_messages(crew, tasks, count);
  for (int i = 0; i < count; i++) {
    if (result != ncclSuccess) crew_withdraw(tasks[i]->seat, result);
    // The task's own thread may return at once.
    atomic_store_explicit(&tasks[i]->result, result, memory_order_release);
  }
  if (is_news) crew->exchanges_launched++;
  return result;
}

// Launches the tasks of everyone who has come, unless this thread should go on waiting.
static void launch_if_due(struct task *own, int64_t waited) {
  struct crew *crew = own->seat->crew;
  struct task *present[MAX_RANKS];
  pthread_mutex_lock(&crew->mutex);
  const bool due = is_due(own, waited);
  const int count = due ? counterparts_gather(own, present) : 0;
  const ncclResult_t result = due ? take(present, count) : ncclSuccess;
  pthread_mutex_unlock(&crew->mutex);
  if (due) finish(present, count, result);
}

static bool all_launched(struct task *const *tasks, int count) {
  for (int i = 0; i < count; i++) {
    if (tasks[i]->result == ncclInProgress) return false;
  }
  return true;
}

static ncclResult_t meet(struct task **tasks, int count) {
  struct waiter self = {NULL, pthread_self(), tasks[0]->seat->crew};
  const int64_t start = clock_microseconds();
  int64_t next_check = 0;
  unsigned seen = 0;
  bool is_listed = false;
  for (int64_t waited = 0; !all_launched(tasks, count); waited = clock_microseconds() - start) {
    const unsigned news = tasks[0]->messages ? self.crew->exchanges_launched : 0;
    if (waited >= next_check || news != seen) {
      seen = news;
      if (!is_listed && waited >= RECHECK_MICROSECONDS) {
        is_listed = true;
        set_listed(&self, true);
      }
      launch_if_due(tasks[0], waited);
      next_check = waited + RECHECK_MICROSECONDS;
    } else if (waited < YIELD_MICROSECONDS) {
      sched_yield();
    } else {
      usleep(SLEEP_MICROSECONDS);
    }
  }
  if (is_listed) set_listed(&self, false);
  return tasks[0]->result;
}

// The program launches its graphs itself, so no meeting can put them in a safe order.
static void warn_of_separate_graphs(struct task *const *tasks, int count) {
  static atomic_bool warned;
  const int neighbours = count_neighbours(tasks[0]->seat);
  const int queues = tasks[0]->queue.device->hardware_queues;
  const bool one_graph = count > 1 && tasks[0]->queue.capture == tasks[count - 1]->queue.capture;
  if (one_graph || neighbours < queues || atomic_exchange(&warned, true)) return;
  WARN(
      "%d ranks on one GPU capture a graph each, and their streams share %d hardware queues. A "
      "replay hangs if it is queued behind work that waits for a sibling's. Set "
      "CUDA_DEVICE_MAX_CONNECTIONS=32 (GPU_MAX_HW_QUEUES on AMD), or capture all ranks into one "
      "graph",
      neighbours, queues);
}

static ncclResult_t submit_next_launch(struct task **tasks, int count) {
  struct crew *crew = tasks[0]->seat->crew;
  ncclResult_t result = ncclSuccess;
  if (!crew->shares_a_gpu) {
    fusion_settle_length(tasks, count);
    for (int i = 0; i < count && result == ncclSuccess; i++) result = grid_find_room(tasks[i]);
    return finish(tasks, count, result);
  }

  if (tasks[0]->queue.capture != 0) warn_of_separate_graphs(tasks, count);
  bool alone = false;
  for (int i = 0; i < count; i++) {
    alone |= tasks[i]->queue.capture != 0 || tasks[i]->queue.belongs_to_thread;
  }
  pthread_mutex_lock(&crew->mutex);
  for (int i = 0; i < count; i++) {
    tasks[i]->taken = false;
    tasks[i]->result = ncclInProgress;
    tasks[i]->seat->driver = pthread_self();
    tasks[i]->seat->waiting = tasks[i];
    counterparts_note_arrival(tasks[i]);
  }
  if (alone) result = take(tasks, count);
  pthread_mutex_unlock(&crew->mutex);
  return alone ? finish(tasks, count, result) : meet(tasks, count);
}

ncclResult_t tasks_submit(struct task **tasks, int count) {
  do {
    TRY(submit_next_launch(tasks, count));
  } while (fusion_skip_launched(tasks, count));
  return ncclSuccess;
}
