// Keeps a rank's recent calls in its heap, and shows them and its waits on the board.
#ifndef PARTCCL_KERNELS_HISTORY_H
#define PARTCCL_KERNELS_HISTORY_H

#include "kernels/rank.h"

namespace {

template <class Pair>
DEVICE void store_pair(Pair *to, Pair pair) {
  store_words(reinterpret_cast<char *>(to), bit_cast<WordPair>(pair));
}

DEVICE uint32_t collectives_ended(const heap_state *state) {
  return static_cast<uint32_t>(load_flag(&state->calls) >> CALL_FRACTION_BITS);
}

DEVICE void record_collective(const Rank &self) {
  const uint32_t number = anew_in_lane(static_cast<uint32_t>(self.epoch));
  store_pair(&self.state()->history.collectives[number % RECENT_CALLS],
             {self.plan.signature.count, self.plan.signature.kind, number});
}

// One thread calls this for calls of one kind with one peer.
template <class BytesOf>
DEVICE void record_messages(heap_state *state, uint32_t kind, int peer, int count,
                            BytesOf bytes_of) {
  const uint64_t first = count_up(&state->history.message_count, count);
  const uint32_t number = collectives_ended(state);
  ROLLED
  for (int i = 0; i < count; i++) {
    store_pair(&state->history.messages[(first + i) % RECENT_CALLS],
               {bytes_of(i), kind + (peer * PEER_IN_KIND), number});
  }
}

constexpr uint32_t kHistoryPairs = sizeof(history) / sizeof(WordPair);

DEVICE void show_pair(const heap_state *state, int rank, uint32_t pair) {
  const uint32_t at = pair * sizeof(WordPair);
  const uint32_t on_board = sizeof(board) + (rank * sizeof(history)) + at;
  store_words(reinterpret_cast<char *>(state->board) + anew_in_lane(on_board),
              load_words(reinterpret_cast<const char *>(&state_of(state, rank)->history) + at));
}

// The whole block calls this.
DEVICE void show_history(const heap_state *state, int rank) {
  ROLLED
  for (uint32_t pair = thread_index(); pair < kHistoryPairs; pair += kThreads)
    show_pair(state, rank, pair);
}

// One thread calls this. It takes in the ranks that run no kernel now, or have died.
DEVICE void show_all_histories(const heap_state *state, int rank_count) {
  ROLLED
  for (uint32_t i = anew_in_lane(0U); i < rank_count * kHistoryPairs; i = anew_in_lane(i + 1))
    show_pair(state, static_cast<int>(i / kHistoryPairs), i % kHistoryPairs);
  release_fence(false);
}

struct Wait {
  int peer;
  wait_sort sort;
  uint32_t place;
  uint64_t amount;
};

DEVICE void note_wait(const heap_state *state, int rank, int rank_count, Wait wait,
                      uint32_t round) {
  const uint32_t place = wait.sort == WAIT_COLLECTIVE ? collectives_ended(state) : wait.place;
  store_pair(&BOARD_NOTES(state->board, rank_count, rank, wait.peer)[wait.sort],
             {wait.amount, place, round});
}

}  // namespace

#endif
