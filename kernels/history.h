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
  const auto number = static_cast<uint32_t>(self.epoch);
  store_pair(&self.state()->history.collectives[number % RECENT_CALLS],
             {self.plan.signature.count, self.plan.signature.kind, number});
}

// One thread calls this for calls of one kind with one peer.
template <class BytesOf>
DEVICE void record_messages(heap_state *state, uint32_t kind, int peer, int count,
                            BytesOf bytes_of) {
  const uint64_t first = add_for_all(&state->history.message_count, count);
  const uint32_t number = collectives_ended(state);
  ROLLED
  for (int i = 0; i < count; i++) {
    store_pair(&state->history.messages[(first + i) % RECENT_CALLS],
               {bytes_of(i), kind + (peer * PEER_IN_KIND), number});
  }
}

// Shared among `threads`, of which this is one.
DEVICE void show_history(const heap_state *state, int rank, int thread, int threads) {
  const auto *from = reinterpret_cast<const char *>(&state_of(state, rank)->history);
  auto *to = reinterpret_cast<char *>(BOARD_HISTORY(state->board, rank));
  ROLLED
  for (uint32_t at = thread * sizeof(WordPair); at < sizeof(history);
       at += threads * sizeof(WordPair)) {
    store_words(to + at, load_words(from + at));
  }
}

// Also those of the ranks that run no kernel now, or have died.
DEVICE void show_all_histories(const heap_state *state, int rank_count) {
  ROLLED
  for (int rank = 0; rank < rank_count; rank++) show_history(state, rank, 0, 1);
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
