#include "coll/watch/standing.h"

#include "transport/service.h"

// A kernel's thread may be held up for a look or two.
enum { MOST_SILENT_LOOKS = 2 };
// More time than this between two looks means that the process was stopped.
enum { LONGEST_LOOK_MICROSECONDS = 2000 * SERVICE_ROUND_MILLISECONDS };

struct viewpoint {
  const struct bulletin_rank *news;
  const struct board *board;
  int rank_count;
  int rank;
  uint32_t round;
};

uint32_t round_advance(struct board *board) {
  for (;;) {
    const uint32_t round = __atomic_add_fetch(&board->round, 1, __ATOMIC_SEQ_CST);
    if (round != 0 && round != ROUND_AT_GATE) return round;
  }
}

bool round_is_recent(const struct board *board, uint32_t stamp, uint32_t round) {
  return stamp != 0 && stamp - round <= BULLETIN_READ(board->round) - round;
}

// Each note adds a term, so their order does not matter.
static uint64_t mix(uint64_t what, uint64_t place) {
  const uint64_t product = ((what << 48) ^ place ^ (place >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
  return (product ^ (product >> 29)) * UINT64_C(0xbf58476d1ce4e5b9);
}

static bool holds(const struct viewpoint *view, enum wait_sort sort, uint32_t stamp) {
  if (stamp != ROUND_AT_GATE) return round_is_recent(view->board, stamp, view->round);
  const struct board_rank *own = &view->board->ranks[view->rank];
  return (sort == WAIT_COLLECTIVE ? BULLETIN_READ(own->gate) : BULLETIN_READ(own->message_gate)) ==
         0;
}

static void take_note(struct standing *sight, int peer, enum wait_sort sort,
                      struct wait_note note) {
  const bool sends = sort == WAIT_SEND;
  rank_set_add(&sight->peers[sends], peer);
  if (note.amount > sight->amounts[sends]) sight->amounts[sends] = note.amount;
  if (sort == WAIT_COLLECTIVE) {
    // Which ranks a collective lacks may change, and so may the launch, between two notes.
    if (sight->fingerprint == 0 || (int32_t)(note.place - sight->place) > 0)
      sight->place = note.place;
    sight->fingerprint = mix(IN_COLLECTIVE, sight->place);
  } else {
    sight->fingerprint += mix(((peer + 2) * WAIT_SORTS) + sort, note.place);
  }
  sight->is_at_gate |= note.round == ROUND_AT_GATE;
  if (sight->noted_round == 0 || is_since(sight->noted_round, note.round))
    sight->noted_round = note.round;
}

static bool find_notes(const struct viewpoint *view, enum wait_sort sort, struct standing *sight) {
  bool found = false;
  for (int peer = 0; peer < view->rank_count; peer++) {
    // In a message, such a block waits only for its own rank's other blocks.
    if (peer == view->rank && (sort == WAIT_SEND || sort == WAIT_RECV)) continue;
    struct wait_note note;
    bulletin_copy(&note, &BOARD_NOTES(view->board, view->rank_count, view->rank, peer)[sort],
                  sizeof note);
    if (!holds(view, sort, note.round)) continue;
    take_note(sight, peer, sort, note);
    found = true;
  }
  return found;
}

static bool find_host_notes(const struct viewpoint *view, struct standing *sight) {
  const struct host_wait *wait = &view->news->host_wait;
  for (int peer = 0; peer < view->rank_count; peer++) {
    if (round_is_recent(view->board, BULLETIN_READ(wait->rounds[peer]), view->round))
      rank_set_add(&sight->peers[0], peer);
  }
  if (rank_set_size(&sight->peers[0]) == 0) return false;
  sight->fingerprint = mix(ON_HOST, BULLETIN_READ(wait->place));
  bulletin_copy(sight->activity, wait->activity, sizeof sight->activity);
  return true;
}

static enum wait_way find_way(const struct viewpoint *view, struct standing *sight) {
  if (find_notes(view, WAIT_COLLECTIVE, sight)) return IN_COLLECTIVE;
  const bool receives = find_notes(view, WAIT_RECV, sight);
  if (find_notes(view, WAIT_SEND, sight) || receives) {
    if (!round_is_recent(view->board, BULLETIN_READ(view->news->copies_round), view->round))
      return IN_MESSAGES;
    sight->kind = BULLETIN_READ(view->news->copies_kind);
    return IN_COPIES;
  }
  if (find_notes(view, WAIT_SIGNAL, sight)) return FOR_SIGNALS;
  return find_host_notes(view, sight) ? ON_HOST : NOT_WAITING;
}

struct standing standing_sight(const struct bulletin *bulletin, const struct board *board, int rank,
                               uint32_t round) {
  const struct viewpoint view = {&bulletin->ranks[rank], board,
                                 (int)BULLETIN_READ(bulletin->rank_count), rank, round};
  struct standing sight = {0};
  sight.way = find_way(&view, &sight);
  if (sight.is_at_gate) sight.noted_round = 0;
  return sight;
}

struct standing standing_follow(const struct standing *before, struct standing sight,
                                uint32_t round, int64_t now) {
  if (sight.way == NOT_WAITING && before->way != NOT_WAITING &&
      before->silent_looks < MOST_SILENT_LOOKS) {
    sight = *before;
    sight.silent_looks++;
  } else if (sight.way != NOT_WAITING && sight.way == before->way &&
             sight.fingerprint == before->fingerprint) {
    const int64_t elapsed = now - before->seen_at;
    sight.waited = before->waited +
                   (elapsed < LONGEST_LOOK_MICROSECONDS ? elapsed : LONGEST_LOOK_MICROSECONDS);
    sight.since_round = before->since_round;
    // A kernel polls between two notes, but may be held up between a poll and its note.
    const bool has_polled = sight.noted_round != 0 && before->noted_round != 0 &&
                            !is_since(before->noted_round, sight.noted_round);
    sight.confirmed_round = has_polled ? before->noted_round : before->confirmed_round;
  } else if (sight.way != NOT_WAITING) {
    sight.since_round = round;
  }
  sight.seen_at = now;
  return sight;
}
