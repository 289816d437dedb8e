// Waiting for peers, and giving up when that has become pointless.
#ifndef PARTCCL_KERNELS_WAIT_H
#define PARTCCL_KERNELS_WAIT_H

#include "kernels/rank.h"

namespace {

constexpr int kNobody = -1;

DEVICE void open_gates(board *board, int rank_count) {
  ROLLED
  for (int rank = 0; rank < rank_count; rank++) {
    store_flag(&board->ranks[rank].gate, 1U);
    store_flag(&board->ranks[rank].message_gate, 1U);
  }
}

// Ends the waits of all ranks, now and from now on. One thread of a rank calls this, once.
DEVICE void raise_fault(heap_state *state, int rank, int rank_count, fault_kind kind, int culprit) {
  board *board = state->board;
  store_flag(&board->ranks[rank].culprit, static_cast<uint32_t>(culprit));
  release_fence(false);
  store_flag(&board->ranks[rank].fault, static_cast<uint32_t>(kind));
  release_fence(false);
  store_flag(&board->failed, 1U);
  store_flag(&board->gates_stay_open, 1U);
  full_fence();
  open_gates(board, rank_count);
}

enum class Outlook { kHopeful, kPeerGone, kHopeless };

// A peer may deliver and leave between a poll and this look at the board. So its absence counts
// only when it was already seen the time before.
RARE Outlook consult_board(heap_state *state, int rank, int rank_count, int peer, bool seen_gone) {
  const board *board = state->board;
  if (load_flag(&board->failed) != 0) {
    store_flag(&state->broken, uint64_t{1});
    return Outlook::kHopeless;
  }
  const bool aborted = load_flag(&board->ranks[rank].presence) != RANK_PRESENT;
  if (aborted || seen_gone) {
    if (claim_first(&state->broken)) {
      raise_fault(state, rank, rank_count, FAULT_PEER_GONE, aborted ? rank : peer);
    }
    return Outlook::kHopeless;
  }
  return load_flag(&board->ranks[peer].presence) == RANK_PRESENT ? Outlook::kHopeful
                                                                 : Outlook::kPeerGone;
}

// Polls until `arrived()`. False if the wait was given up. `absentee()` names a rank that is
// still missing, if any is.
// Lanes leave one by one; a warp-wide operation must follow before they work together again.
template <class Absentee, class Arrived>
DEVICE bool await_ranks(const Rank &self, Absentee absentee, Arrived arrived) {
  int gone = kNobody;
  ROLLED
  for (unsigned polls = 1;; polls++) {
    if (LIKELY(arrived())) return true;
    back_off(polls);
    if (LIKELY(polls % kPollsBetweenChecks != 0 && !self.broken)) continue;
    const int peer = absentee();
    if (peer == kNobody) continue;
    const Outlook outlook =
        consult_board(self.state(), self.call.rank, self.plan.rank_count, peer, gone == peer);
    if (outlook == Outlook::kHopeless || self.broken) return false;
    gone = outlook == Outlook::kPeerGone ? peer : kNobody;
  }
}

template <class Arrived>
DEVICE bool await(const Rank &self, int peer, Arrived arrived) {
  return await_ranks(self, [&] { return peer; }, arrived);
}

}  // namespace

#endif
