// One rank's part in one call: who it is, and where its scratch lies.
#ifndef PARTCCL_KERNELS_RANK_H
#define PARTCCL_KERNELS_RANK_H

#include "kernels/platform/platform.h"

namespace {

constexpr int kWarps = kThreads / kLanes;

DEVICE int lane_index() {
  return thread_index() % kLanes;
}

// What this block adds to a counter of calls. The shares of a grid make one call.
DEVICE int share_of_call() {
  return 1 + (anew(block_index()) == 0 ? (1 << CALL_FRACTION_BITS) - block_count() : 0);
}

// The blocks that move this rank's data.
struct Workers {
  int index;
  int count;
};

// The steps of an algorithm that this launch runs. Those below 0 belong to the headers.
struct Steps {
  int first;
  int end;

  DEVICE bool has(int step) const { return step >= first && step < end; }
  DEVICE int start() const { return first > 0 ? first : 0; }
};

struct Rank {
  const launch_head &head;
  const struct plan &plan;
  const heap_layout &layout;
  const rank_call &call;
  uint64_t epoch;  // the number of this call
  bool broken;     // an earlier wait was given up: no peer's buffer may be touched again

  DEVICE Rank(const launch_head &launch, const rank_call &own_call)
      : head(launch), plan(launch.plan), layout(launch.layout), call(own_call) {
    static_assert(offsetof(heap_state, calls) == 0 && offsetof(heap_state, broken) == 8);
    const WordPair words = load_words(call.heap);
    epoch = words.low >> CALL_FRACTION_BITS;
    broken = static_cast<uint32_t>(words.high) != 0;
  }

  DEVICE bool ends_call() const { return head.is_usual || anew(head.end_step) == plan.steps; }

  DEVICE heap_state *state() const { return reinterpret_cast<heap_state *>(call.heap); }
  // Computing the address saves a trip to memory.
  DEVICE char *heap_of(int rank) const {
    if (anew(plan.one_memory) == 0) return load_constant(&state()->heaps[rank]);
    return call.heap + (int64_t{call.rank - rank} * layout.spacing);
  }

  // Banks alternate with each round. Calls have an odd number of rounds, so also between calls.
  DEVICE char *slot(char *heap, slots region, uint32_t round, int source) const {
    const uint32_t bank = (anew(static_cast<uint32_t>(epoch)) + round) % BANKS;
    return heap + (region.offset + (((bank * plan.rank_count) + source) * region.stride));
  }

  // Data for all ranks goes into each one's heap or, in one memory, only into the first.
  DEVICE int audience() const { return anew(plan.one_memory) != 0 ? 1 : plan.rank_count; }
  DEVICE char *published() const { return anew(plan.one_memory) != 0 ? heap_of(0) : call.heap; }

  // Differs from the flag of every earlier call, and from that of the bank's previous round.
  // The top bit keeps it from matching fresh memory.
  template <class Flag>
  DEVICE Flag flag(uint32_t round) const {
    constexpr Flag kTop = Flag{1} << ((8 * sizeof(Flag)) - 1);
    return kTop | static_cast<Flag>(epoch << 1) | (round / BANKS % 2);
  }

  // Lets tests make this rank a slow reader, and its last warp the slowest.
  DEVICE void hold_if_asked() const {
    if (!head.is_usual && anew(call.hold_microseconds) != 0) {
      sleep_microseconds(anew(call.hold_microseconds) * (warp_index() == kWarps - 1 ? 2 : 1));
    }
  }

  // The counter reaches the next call only when the last block has added its share, so a block
  // that starts late still reads this one.
  DEVICE void finish_launch() const {
    sync_block();
    // The waits are over, so no peer can lack room any more.
    admit_next_kernel();
    if (thread_index() == 0 && ends_call()) add_to_counter(&state()->calls, share_of_call());
  }
};

}  // namespace

#endif
