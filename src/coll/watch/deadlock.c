#include "coll/watch/deadlock.h"

static bool is_held(const struct scene *scene, int rank) {
  const struct scene_rank *own = &scene->ranks[rank];
  const bool is_in_copies = standing_waits(&own->standing) && own->standing.way == IN_COPIES;
  return (is_in_copies || scene_has_histories_for(scene, rank)) && !own->is_stopped &&
         (own->log.captured & CAPTURED_UNORDERED) == 0;
}

// A lane that is busy, or has not started, leaves no note. Only a message that always goes alone is
// surely not in a launch that waits for another.
static bool lacks_other_half(const struct scene *scene, int rank, int peer, bool sends) {
  const struct standing *own = &scene->ranks[rank].standing;
  const struct standing *theirs = &scene->ranks[peer].standing;
  if (!rank_set_has(&own->peers[sends], peer)) return false;
  if (theirs->way != own->way) return true;
  if (own->way == IN_COPIES) return false;
  return !rank_set_has(&theirs->peers[!sends], rank) &&
         !rank_set_has(&scene->ranks[peer].log.grouped[!sends], rank);
}

// A rank in a collective that needs another in an earlier one also needs whomever that one needs.
static bool needs_later_call(const struct scene *scene, int rank, int peer) {
  const struct scene_rank *own = &scene->ranks[rank];
  const struct scene_rank *other = &scene->ranks[peer];
  if (peer == rank || !is_held(scene, peer)) return false;
  if (own->standing.way != IN_COLLECTIVE)
    return lacks_other_half(scene, rank, peer, false) || lacks_other_half(scene, rank, peer, true);
  const bool knows_history =
      own->standing.is_at_gate || is_since(scene->history_round, other->standing.since_round);
  return other->standing.way != IN_COLLECTIVE &&
         (other->standing.way == IN_MESSAGES || knows_history) &&
         (int32_t)(own->next_collective - other->next_collective) > 0;
}

static void trace_back(const struct scene *scene, const int *needed_by, int last,
                       struct cycle *cycle) {
  cycle->length = 0;
  for (int rank = last; rank >= 0; rank = needed_by[rank]) cycle->length++;
  for (int rank = last, i = cycle->length - 1; rank >= 0; rank = needed_by[rank], i--)
    cycle->members[i] = (struct cycle_member){rank, scene->ranks[rank].standing.since_round};
}

bool deadlock_suspect(const struct scene *scene, int rank, struct cycle *cycle) {
  if (!is_held(scene, rank)) return false;
  int queue[MAX_RANKS] = {rank};
  int needed_by[MAX_RANKS];
  needed_by[rank] = -1;
  struct rank_set seen = {0};
  rank_set_add(&seen, rank);
  for (int done = 0, count = 1; done < count; done++) {
    if (needs_later_call(scene, queue[done], rank)) {
      trace_back(scene, needed_by, queue[done], cycle);
      return true;
    }
    for (int peer = 0; peer < scene->rank_count; peer++) {
      if (rank_set_has(&seen, peer) || !needs_later_call(scene, queue[done], peer)) continue;
      rank_set_add(&seen, peer);
      needed_by[peer] = queue[done];
      queue[count++] = peer;
    }
  }
  return false;
}

// A member that still waits after `round` was in the launch that its history showed. One that has
// polled in vain since the next began its wait has seen all that the next sent before.
enum proof deadlock_prove(const struct scene *scene, const struct cycle *cycle, uint32_t round) {
  enum proof proof = PROOF_COMPLETE;
  for (int i = 0; i < cycle->length; i++) {
    const struct scene_rank *own = &scene->ranks[cycle->members[i].rank];
    if (own->standing.way == NOT_WAITING || own->is_stopped ||
        own->standing.since_round != cycle->members[i].since_round) {
      return PROOF_FAILED;
    }
    if (!is_since(own->standing.noted_round, round) ||
        !is_since(own->standing.confirmed_round,
                  cycle->members[(i + 1) % cycle->length].since_round)) {
      proof = PROOF_OPEN;
    }
  }
  return proof;
}
