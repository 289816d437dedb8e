// Processes that take turns on a GPU wait in the stream, at a gate, between the steps of a call.
// The gate only saves time: the steps still check their own flags, so one opened early is harmless.
#ifndef PARTCCL_KERNELS_TURNS_H
#define PARTCCL_KERNELS_TURNS_H

#include "kernels/wait.h"

namespace {

// Closes this rank's gate and tells the others how far it has come. Then it opens the gates of
// those that have come least far, which are all unless some have fused more calls.
DEVICE void knock(const Rank &self) {
  heap_state *state = self.state();
  board *board = state->board;
  const int ranks = self.plan.rank_count;
  // The gate is open from the last wait, and stays so for the steps that a direct call skips.
  if (self.head.first_step > 2 && load_flag(&state->finished_call) == self.epoch + 1) return;

  const uint64_t number = ((self.epoch + self.head.later_calls) << 24) + self.head.first_step;
  note_wait(state, self.call.rank, ranks, {self.call.rank, WAIT_COLLECTIVE, 0, 0}, ROUND_AT_GATE);
  store_flag(&board->ranks[self.call.rank].gate, 0U);
  full_fence();
  for (int peer = 0; peer < ranks; peer++) {
    store_flag(
        reinterpret_cast<uint64_t *>(self.heap_of(peer) + self.layout.knocks) + self.call.rank,
        number);
  }
  full_fence();
  const auto *knocks = reinterpret_cast<const uint64_t *>(self.call.heap + self.layout.knocks);
  const auto lead_of = [&](int peer) {
    return static_cast<int64_t>(load_flag(&knocks[peer]) - number);
  };
  int64_t least = 0;
  for (int peer = 0; peer < ranks; peer++) least = smaller(least, lead_of(peer));
  for (int peer = 0; peer < ranks; peer++) {
    if (lead_of(peer) <= least) store_flag(&board->ranks[peer].gate, 1U);
  }
  if (load_flag(&board->gates_stay_open) != 0) open_gates(board, ranks);
}

}  // namespace

#endif
