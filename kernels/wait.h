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

// One thread of a waiting rank answers each request.
DEVICE void serve_histories(heap_state *state, int rank_count, uint32_t request) {
  if (exchange_flag(&state->history_served, request) == request) return;
  show_all_histories(state, rank_count);
  store_flag(&state->board->history_served, request);
}

// A peer may deliver and leave between a poll and this look at the board. So its absence counts
// only when it was already seen the time before.
// Branches follow each other, as each level of nesting takes scalar registers from AMD's callers.
DEVICE Outlook find_outlook(heap_state *state, int rank, int rank_count, Wait wait,
                            bool seen_gone) {
  static_assert(offsetof(board, round) == 8 && offsetof(board, history_request) == 12);
  const board_rank *ranks = state->board->ranks;
  const WordPair news = load_words(reinterpret_cast<const char *>(state->board));
  const auto failed = static_cast<uint32_t>(news.low);
  const uint32_t aborted = load_flag(&ranks[rank].presence);
  const uint32_t peer_has_left = load_flag(&ranks[wait.peer].presence);
  static_assert(RANK_PRESENT == 0);
  const uint32_t gives_up = anew_in_lane(failed | aborted | uint32_t{seen_gone});
  uint32_t raises = 0;
  if (gives_up != 0) raises = uint32_t{break_rank(state)} & uint32_t{failed == 0};
  if (anew_in_lane(raises) != 0)
    raise_fault(state, rank, rank_count, FAULT_PEER_GONE, aborted != 0 ? rank : wait.peer);
  if (anew_in_lane(gives_up) != 0) return Outlook::kHopeless;
  note_wait(state, rank, rank_count, wait, static_cast<uint32_t>(news.high));
  serve_histories(state, rank_count, static_cast<uint32_t>(news.high >> 32));
  return peer_has_left == 0 ? Outlook::kHopeful : Outlook::kPeerGone;
}

RARE Outlook consult_board(heap_state *state, int rank, int rank_count, int peer, bool seen_gone,
                           wait_sort sort, uint32_t place, uint64_t amount) {
  return find_outlook(state, rank, rank_count, {peer, sort, place, amount}, seen_gone);
}

// Collectives have no registers to spare for more arguments.
RARE Outlook consult_board(heap_state *state, int rank, int rank_count, int peer, bool seen_gone) {
  return find_outlook(state, rank, rank_count, {peer, WAIT_COLLECTIVE, 0, 0}, seen_gone);
}

// Polls until `arrived()`. False if the wait was given up. `absentee()` names a rank that is
// still missing, if any is. Outside collectives, `note` is the rest of a Wait.
// Lanes leave one by one; a warp-wide operation must follow before they work together again.
template <class Absentee, class Arrived, class... Note>
DEVICE bool await_ranks(const Rank &self, Absentee absentee, Arrived arrived, Note... note) {
  int gone = kNobody;
  ROLLED
  for (unsigned polls = 1;; polls++) {
    if (LIKELY(arrived())) return true;
    back_off(polls);
    if (LIKELY(polls % kPollsBetweenChecks != 0 && !self.broken)) continue;
    const int peer = absentee();
    if (peer == kNobody) continue;
    const Outlook outlook = consult_board(self.state(), self.call.rank, self.plan.rank_count, peer,
                                          gone == peer, note...);
    if (outlook == Outlook::kHopeless || self.broken) return false;
    gone = outlook == Outlook::kPeerGone ? peer : kNobody;
  }
}

template <class Arrived, class... Note>
DEVICE bool await(const Rank &self, int peer, Arrived arrived, Note... note) {
  return await_ranks(self, [&] { return peer; }, arrived, note...);
}

}  // namespace

#endif
