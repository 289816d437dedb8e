#include "coll/counterparts.h"

#include <string.h>

static struct ledger *ledger_of(const struct task *task) {
  return &task->seat->ledgers[task->queue.capture != 0];
}

static const struct ledger *siblings_ledger(const struct task *task, const struct seat *sibling) {
  static const struct ledger empty;
  const struct ledger *ledger = &sibling->ledgers[task->queue.capture != 0];
  return ledger->capture == task->queue.capture ? ledger : &empty;
}

static bool has_new_messages(const struct ledger *ledger, int peer, bool sends) {
  return ledger->posted[peer][sends].messages != ledger->launched[peer][sends].messages;
}

static bool is_same_collective(const struct task *other, const struct task *task) {
  return other && !other->messages && other->number == task->number;
}

// Whether the task's messages one way need more than these tallies of the peer's.
static bool needs_more(const struct task *task, int peer, bool sends, const struct tally *theirs) {
  const struct ledger *own = ledger_of(task);
  return has_new_messages(own, peer, sends) &&
         !tally_can_end(&own->posted[peer][sends], &theirs[!sends], &task->seat->crew->scratch);
}

void counterparts_note_arrival(const struct task *task) {
  if (!task->messages) return;
  struct ledger *ledger = ledger_of(task);
  if (ledger->capture != task->queue.capture) {
    memset(ledger, 0, sizeof *ledger);
    ledger->capture = task->queue.capture;
  }
  const struct crew *crew = task->seat->crew;
  const uint32_t most_ring_bytes = plan_most_ring_bytes(&crew->shape, &crew->scratch);
  for (const struct message *message = task->messages;
       message < task->messages + task->message_count; message++) {
    if (message->peer == task->seat->rank) continue;
    tally_add(&ledger->posted[message->peer][message->sends], message,
              !task->by_copies && message->bytes <= most_ring_bytes);
  }
}

bool counterpart_is_missing(const struct task *task, const struct seat *sibling) {
  if (!task->messages)
    return sibling->launched[0] <= task->number && !is_same_collective(sibling->waiting, task);
  const struct ledger *ledger = siblings_ledger(task, sibling);
  const struct tally *theirs =
      (sibling->waiting ? ledger->posted : ledger->launched)[task->seat->rank];
  return needs_more(task, sibling->rank, true, theirs) ||
         needs_more(task, sibling->rank, false, theirs);
}

bool counterpart_is_ahead(const struct task *task, const struct seat *sibling) {
  if (!task->messages) return sibling->launched[task->queue.capture != 0] > task->number;
  const struct ledger *own = ledger_of(task);
  const struct tally *theirs = siblings_ledger(task, sibling)->launched[task->seat->rank];
  for (int sends = 0; sends < 2; sends++) {
    if (has_new_messages(own, sibling->rank, sends) &&
        !tally_can_end(&theirs[!sends], &own->launched[sibling->rank][sends],
                       &task->seat->crew->scratch)) {
      return true;
    }
  }
  return false;
}

// Whether the other task has halves that this one's messages lack.
static bool needs_task(const struct task *task, const struct task *other) {
  const struct ledger *ledger = siblings_ledger(task, other->seat);
  const int rank = task->seat->rank;
  for (int sends = 0; sends < 2; sends++) {
    if (needs_more(task, other->seat->rank, sends, ledger->launched[rank]) &&
        has_new_messages(ledger, rank, !sends)) {
      return true;
    }
  }
  return false;
}

static bool takes_along(const struct task *task, const struct task *other) {
  if (!task->messages) return is_same_collective(other, task);
  return other->messages &&
         (pthread_equal(task->seat->driver, other->seat->driver) || needs_task(task, other));
}

int counterparts_gather(const struct task *task, struct task **present) {
  const struct crew *crew = task->seat->crew;
  bool is_in[MAX_RANKS] = {false};
  int count = 0;
  // Messages link ranks in chains.
  for (int done = -1; done < (task->messages ? count : 0); done++) {
    const struct task *member = done < 0 ? task : present[done];
    for (int rank = 0; rank < crew->shape.rank_count; rank++) {
      struct task *other = crew->seats[rank] ? crew->seats[rank]->waiting : NULL;
      if (!other || is_in[rank] || !takes_along(member, other)) continue;
      is_in[rank] = true;
      present[count++] = other;
    }
  }
  return count;
}

// Such a call holds up its rank's later ones, and so whatever counts on those as launched.
static bool any_launched_call_waits(const struct task *task) {
  const struct crew *crew = task->seat->crew;
  for (int rank = 0; rank < crew->shape.rank_count; rank++) {
    for (int peer = 0; crew->seats[rank] && peer < crew->shape.rank_count; peer++) {
      if (!crew->seats[peer]) continue;
      const struct tally *sent = &siblings_ledger(task, crew->seats[rank])->launched[peer][true];
      const struct tally *got = &siblings_ledger(task, crew->seats[peer])->launched[rank][false];
      if (!tally_can_end(sent, got, &crew->scratch) || !tally_can_end(got, sent, &crew->scratch))
        return true;
    }
  }
  return false;
}

// Later than those launched and those of the ranks that `go`. Nothing is known of other processes'
// calls, but with too few queues the tasks could not run apart anyway.
static bool may_need_later_call(const struct task *task, const bool *go, bool lacks_queues) {
  for (const struct message *message = task->messages;
       message < task->messages + task->message_count; message++) {
    const struct seat *sibling = task->seat->crew->seats[message->peer];
    if (!sibling && lacks_queues) continue;
    if (!sibling) return true;
    const struct ledger *ledger = siblings_ledger(task, sibling);
    const struct tally *theirs =
        (go[sibling->rank] ? ledger->posted : ledger->launched)[task->seat->rank];
    if (needs_more(task, sibling->rank, message->sends, theirs)) return true;
  }
  return false;
}

static bool is_held_up_by(const struct task *task, const struct task *other) {
  return queues_are_one_stream(&task->queue, &other->queue) || needs_task(task, other);
}

// A kernel that serves several streams holds them all until its last message has ended. A call
// that one of those messages waits for could then be queued behind it.
void counterparts_set_apart(struct task **tasks, int count, bool lacks_queues) {
  bool go[MAX_RANKS] = {false};
  for (int i = 0; i < count; i++) go[tasks[i]->seat->rank] = true;
  const bool all_may_wait = any_launched_call_waits(tasks[0]);
  int together = count;
  // The first pass finds those that may wait, and each further one those that one of them holds up.
  for (int cause = count; cause >= together; cause--) {
    for (int i = together - 1; i >= 0; i--) {
      struct task *task = tasks[i];
      task->keeps_to_its_stream = cause == count
                                      ? all_may_wait || may_need_later_call(task, go, lacks_queues)
                                      : is_held_up_by(task, tasks[cause]);
      if (!task->keeps_to_its_stream) continue;
      tasks[i] = tasks[--together];
      tasks[together] = task;
    }
  }
}

void counterparts_note_launch(const struct task *task) {
  if (!task->messages) {
    task->seat->launched[task->queue.capture != 0] = task->number + task->length;
    return;
  }
  struct ledger *ledger = ledger_of(task);
  memcpy(ledger->launched, ledger->posted,
         task->seat->crew->shape.rank_count * sizeof *ledger->posted);
}
