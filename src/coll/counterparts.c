#include "coll/counterparts.h"

static int count_messages(const struct task *task, int peer, bool sends) {
  int count = 0;
  for (int i = 0; task && i < task->message_count; i++)
    count += task->messages[i].peer == peer && task->messages[i].sends == sends;
  return count;
}

// The messages of this one's lane that the sibling has launched, and this rank has not.
static int32_t lead_of(const struct seat *sibling, const struct task *task,
                       const struct message *message) {
  return (int32_t)(sibling->messages_launched[!message->sends][task->seat->rank] -
                   task->seat->messages_launched[message->sends][sibling->rank]);
}

static bool is_small(const struct task *task, const struct message *message) {
  const struct crew *crew = task->seat->crew;
  return !task->by_copies && message->bytes <= plan_most_ring_bytes(&crew->shape, &crew->scratch);
}

static bool is_same_collective(const struct task *other, const struct task *task) {
  return other && !other->messages && other->number == task->number;
}

// A small send ends without its receive.
bool counterpart_is_missing(const struct task *task, const struct seat *sibling) {
  if (!task->messages)
    return sibling->launched[0] <= task->number && !is_same_collective(sibling->waiting, task);
  for (const struct message *message = task->messages;
       message < task->messages + task->message_count; message++) {
    if (message->peer != sibling->rank || (message->sends && is_small(task, message))) continue;
    const int brought = count_messages(sibling->waiting, task->seat->rank, !message->sends);
    if (lead_of(sibling, task, message) + brought <= 0) return true;
  }
  return false;
}

bool counterpart_is_ahead(const struct task *task, const struct seat *sibling) {
  if (!task->messages) return sibling->launched[task->queue.capture != 0] > task->number;
  bool seen[2] = {false, false};
  for (const struct message *message = task->messages;
       task->queue.capture == 0 && message < task->messages + task->message_count; message++) {
    if (message->peer != sibling->rank || seen[message->sends]) continue;
    seen[message->sends] = true;
    if (lead_of(sibling, task, message) > 0 && (message->sends || !is_small(task, message)))
      return true;
  }
  return false;
}

static bool are_linked(const struct task *a, const struct task *b) {
  if (!a->messages || !b->messages) return !a->messages && is_same_collective(b, a);
  const int rank = b->seat->rank;
  return pthread_equal(a->seat->driver, b->seat->driver) || count_messages(a, rank, true) > 0 ||
         count_messages(a, rank, false) > 0 || count_messages(b, a->seat->rank, true) > 0 ||
         count_messages(b, a->seat->rank, false) > 0;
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
      if (!other || is_in[rank] || !are_linked(member, other)) continue;
      is_in[rank] = true;
      present[count++] = other;
    }
  }
  return count;
}

void counterparts_note_launch(const struct task *task) {
  struct seat *seat = task->seat;
  const bool is_direct = task->queue.capture == 0;
  for (int i = 0; is_direct && i < task->message_count; i++)
    seat->messages_launched[task->messages[i].sends][task->messages[i].peer]++;
  if (!task->messages) seat->launched[!is_direct] = task->number + task->length;
}
