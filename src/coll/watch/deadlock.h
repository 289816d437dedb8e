// Proves that ranks wait for each other for ever. A launch ends only when all its waits have, and a
// rank's launches run in order. So it is enough that each rank of a cycle needs a call that the
// next has not started. Signals and hosts can be served out of order, and prove nothing. Nor do
// two ranks that are both in copies, of which too little is known.
#ifndef PARTCCL_COLL_WATCH_DEADLOCK_H
#define PARTCCL_COLL_WATCH_DEADLOCK_H

#include "coll/watch/scene.h"

// Each member needs the next, and the last needs the first.
struct cycle {
  int length;
  struct cycle_member {
    int rank;
    uint32_t since_round;
  } members[MAX_RANKS];
};

enum proof { PROOF_FAILED, PROOF_OPEN, PROOF_COMPLETE };

// Finds the shortest cycle through a rank. The scene's parts are of different times, so it is only
// a suspicion.
bool deadlock_suspect(const struct scene *scene, int rank, struct cycle *cycle);
// `round` began after the scene of the suspicion was taken.
enum proof deadlock_prove(const struct scene *scene, const struct cycle *cycle, uint32_t round);

#endif
