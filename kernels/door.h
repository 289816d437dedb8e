// Keeps late peers out of the buffers of a call that has been given up.
//
// A block touches peers' buffers only during a visit, which it counts in the lower half of its own
// rank's door. A rank that gives up shuts every door, in the upper half, and then waits for the
// visits under way. One atomic addition begins a visit and reads the door, so none is missed.
#ifndef PARTCCL_KERNELS_DOOR_H
#define PARTCCL_KERNELS_DOOR_H

#include "kernels/rank.h"

namespace {

// A GPU's block runs on by itself, so its visit begins before it waits for peers, which hides the
// cost. A CPU's thread may be stopped while it waits, and must then hold up nobody.
constexpr bool kVisitsBeginEarly = kLanes > 1;

// False if the door is shut. The visit must be ended even so.
DEVICE bool begin_visit(heap_state *state) {
  return add_for_all(&state->door, 1) >> 32 == 0;
}

// For the thread that began the visit, this is as good as a new one.
DEVICE bool is_door_open(const heap_state *state) {
  return load_flag(&state->door) >> 32 == 0;
}

// After the block's barrier, and after a release fence if it has written.
DEVICE void end_visit(heap_state *state) {
  add_for_all(&state->door, ~uint64_t{0});
}

// A kernel may outlive its process, but one that does not end a visit in this long has been lost.
// A thread may only have been stopped, so it is awaited for as long as its death would be noticed.
DEVICE bool may_end_visit(uint32_t presence, int waited_microseconds) {
  constexpr int kPatienceMicroseconds = 500000;
  const bool is_watched = presence == RANK_PRESENT || presence == RANK_REVOKED;
  if (kVisitsBeginEarly) return waited_microseconds < kPatienceMicroseconds;
  return is_watched || (presence != RANK_DIED && waited_microseconds < kPatienceMicroseconds);
}

// The caller's own block must have ended its visit, or be about to without waiting.
RARE void take_back_buffers(heap_state *state, int rank_count) {
  constexpr int kPollMicroseconds = 100;
  const auto halves_of = [&](int rank) {
    return reinterpret_cast<uint32_t *>(&state_of(state, rank)->door);
  };
  if (load_flag(&state->has_taken_back) != 0) return;
  ROLLED
  for (int rank = 0; rank < rank_count; rank++) store_flag(&halves_of(rank)[1], 1U);
  full_fence();
  int waited = 0;
  ROLLED
  for (int rank = 0; rank < rank_count; rank++) {
    while (load_flag(&halves_of(rank)[0]) != 0 &&
           may_end_visit(load_flag(&state->board->ranks[rank].presence), waited)) {
      sleep_microseconds(kPollMicroseconds);
      waited = smaller(waited, INT32_MAX - kPollMicroseconds) + kPollMicroseconds;
    }
  }
  acquire_fence();
  store_flag(&state->has_taken_back, uint64_t{1});
}

}  // namespace

#endif
