// Makes a rank's standing from its wait notes, one look after another.
#ifndef PARTCCL_COLL_WATCH_STANDING_H
#define PARTCCL_COLL_WATCH_STANDING_H

#include "transport/bulletin.h"

// Whether a stamp is of `round` or a later one. The round 0 is void.
static inline bool is_since(uint32_t stamp, uint32_t round) {
  return stamp != 0 && (int32_t)(stamp - round) >= 0;
}

static inline bool standing_waits(const struct standing *standing) {
  return standing->way != NOT_WAITING && standing->silent_looks == 0;
}

// One look also finds the brief waits of a rank that is getting on.
static inline bool standing_is_held_up(const struct standing *standing) {
  return standing_waits(standing) && standing->waited > 0;
}

static inline bool standing_waits_in_kernel(const struct standing *standing) {
  return standing_waits(standing) && standing->way >= IN_MESSAGES;
}

static inline struct rank_set standing_peers(const struct standing *standing) {
  return rank_set_union(standing->peers[0], &standing->peers[1]);
}

// Returns the new round.
uint32_t round_advance(struct board *board);
// Whether a stamp is from `round` up to the board's. Notes stay for ever, and rounds wrap.
bool round_is_recent(const struct board *board, uint32_t stamp, uint32_t round);

// What the notes say that have been written since `round` began.
struct standing standing_sight(const struct bulletin *bulletin, const struct board *board, int rank,
                               uint32_t round);
// Adds a sight to the standing so far. `round` began after the sight was taken, at the time `now`.
struct standing standing_follow(const struct standing *before, struct standing sight,
                                uint32_t round, int64_t now);

#endif
