#ifndef PARTCCL_TRANSPORT_RANK_SET_H
#define PARTCCL_TRANSPORT_RANK_SET_H

#include <stdbool.h>

#include "kernels/board_layout.h"

struct rank_set {
  uint64_t words[MAX_RANKS / 64];
};

static inline void rank_set_add(struct rank_set *set, int rank) {
  set->words[rank / 64] |= UINT64_C(1) << (rank % 64);
}

static inline bool rank_set_has(const struct rank_set *set, int rank) {
  return (set->words[rank / 64] >> (rank % 64) & 1) != 0;
}

static inline struct rank_set rank_set_union(struct rank_set a, const struct rank_set *b) {
  for (int i = 0; i < MAX_RANKS / 64; i++) a.words[i] |= b->words[i];
  return a;
}

static inline int rank_set_size(const struct rank_set *set) {
  int size = 0;
  for (int i = 0; i < MAX_RANKS / 64; i++) size += __builtin_popcountll(set->words[i]);
  return size;
}

// The lowest member from `rank` on, or MAX_RANKS.
static inline int rank_set_next(const struct rank_set *set, int rank) {
  while (rank < MAX_RANKS && !rank_set_has(set, rank)) rank++;
  return rank;
}

#define FOR_EACH_RANK_IN(rank, set)                           \
  for (int(rank) = rank_set_next(set, 0); (rank) < MAX_RANKS; \
       (rank) = rank_set_next(set, (rank) + 1))

#endif
