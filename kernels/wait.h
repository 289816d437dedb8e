// Waiting for peers, and giving up when that has become pointless.
#ifndef PARTCCL_KERNELS_WAIT_H
#define PARTCCL_KERNELS_WAIT_H

#include "kernels/history.h"

namespace {

constexpr int kNobody = -1;

DEVICE void open_gates(board *board, int rank_count) {
  ROLLED
  for (int rank = 0; rank < rank_count; rank++) {
    store_flag(&board->ranks[rank].gate, 1U);
    store_flag(&board->ranks[rank].message_gate, 1U);
  }
}

// True for the one thread that finds its rank unbroken.
DEVICE bool break_rank(heap_state *state) {
  return exchange_flag(&state->broken, 1) == 0;
}

// Ends the waits of all ranks, now and from now on. One thread of a rank calls this, once.
DEVICE void raise_fault(heap_state *state, int rank, int rank_count, fault_kind kind, int culprit) {
  board *board = state->board;
  store_flag(&board->ranks[rank].culprit, static_cast<uint32_t>(culprit));
  show_all_histories(state, rank_count);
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
RARE Outlook consult_board(heap_state *state, int rank, int rank_count, Wait wait, bool seen_gone) {
  board *board = state->board;
  static_assert(offsetof(struct board, round) == 8 &&
                offsetof(struct board, history_request) == 12);
  const WordPair news = load_words(reinterpret_cast<const char *>(board));
  if (static_cast<uint32_t>(news.low) != 0) {
    store_flag(&state->broken, uint64_t{1});
    return Outlook::kHopeless;
  }
  const bool aborted = load_flag(&board->ranks[rank].presence) != RANK_PRESENT;
  if (aborted || seen_gone) {
    if (break_rank(state)) {
      raise_fault(state, rank, rank_count, FAULT_PEER_GONE, aborted ? rank : wait.peer);
    }
    return Outlook::kHopeless;
  }
  note_wait(state, rank, rank_count, wait, static_cast<uint32_t>(news.high));
  const uint64_t request = news.high >> 32;
  if (load_flag(&state->history_served) != request &&
      exchange_flag(&state->history_served, request) != request) {
    show_all_histories(state, rank_count);
    store_flag(&board->history_served, static_cast<uint32_t>(request));
  }
  return load_flag(&board->ranks[wait.peer].presence) == RANK_PRESENT ? Outlook::kHopeful
                                                                      : Outlook::kPeerGone;
}

// Polls until `arrived()`. False if the wait was given up. `absentee()` names a rank that is
// still missing, if any is, as the peer of `wait`.
// Lanes leave one by one; a warp-wide operation must follow before they work together again.
template <class Absentee, class Arrived>
DEVICE bool await_ranks(const Rank &self, Absentee absentee, Arrived arrived, Wait wait = {}) {
  int gone = kNobody;
  ROLLED
  for (unsigned polls = 1;; polls++) {
    if (LIKELY(arrived())) return true;
    back_off(polls);
    if (LIKELY(polls % kPollsBetweenChecks != 0 && !self.broken)) continue;
    wait.peer = absentee();
    if (wait.peer == kNobody) continue;
    const Outlook outlook =
        consult_board(self.state(), self.call.rank, self.plan.rank_count, wait, gone == wait.peer);
    if (outlook == Outlook::kHopeless || self.broken) return false;
    gone = outlook == Outlook::kPeerGone ? wait.peer : kNobody;
  }
}

template <class Arrived>
DEVICE bool await(const Rank &self, int peer, Arrived arrived, Wait wait = {}) {
  return await_ranks(self, [&] { return peer; }, arrived, wait);
}

}  // namespace

#endif
