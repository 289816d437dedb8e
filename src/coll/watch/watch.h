// The stall watch of a crew. In each of the board's rounds it posts its ranks' standings, warns of
// a stall, and fails the communicator at a deadlock, the time limit, or a loss that kernels missed.
#ifndef PARTCCL_COLL_WATCH_WATCH_H
#define PARTCCL_COLL_WATCH_WATCH_H

#include "coll/watch/deadlock.h"
#include "transport/board.h"

struct seat;

struct watch {
  int64_t warning_microseconds;  // 0 for never, as is the next
  int64_t limit_microseconds;
  uint32_t round;  // that its latest look began
  atomic_int looks_after_death;

  // The stall that this process has warned of, until that ends.
  uint64_t told;
  int64_t told_waited;
  uint64_t alarm_seen;

  struct cycle suspicion;
  uint32_t suspicion_round;
};

// Once the rank's init has succeeded. The settings of a crew's first rank to come count.
void watch_start(struct seat *seat, const struct config *config, uint64_t hash);

// The lowest rank that has died, or -1.
int watch_find_dead(const struct shared_board *board);
// Fails the communicator if a rank's death has failed or hung this one's device. It asks the GPU's
// runtime, so it is for the program's threads.
void watch_check_device(struct seat *seat);

#endif
