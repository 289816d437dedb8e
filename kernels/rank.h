// One rank's part in one call: who it is, and where its scratch lies.
#ifndef PARTCCL_KERNELS_RANK_H
#define PARTCCL_KERNELS_RANK_H

#include "kernels/platform/platform.h"

namespace {

constexpr int kWarps = kThreads / kLanes;

DEVICE int lane_index() {
  return thread_index() % kLanes;
}

// What a block adds to a counter in fractions, so that the shares of all make `whole`.
DEVICE int share_of(int whole, int block, int blocks) {
  return 1 + (block == 0 ? (whole << CALL_FRACTION_BITS) - blocks : 0);
}

DEVICE int share_of_call() {
  return share_of(1, anew(block_index()), block_count());
}

// Counts a block in. True for the last of `blocks`, which makes the counter ready for its next use.
DEVICE bool is_last_of(uint64_t *counter, int blocks) {
  if (blocks == 1) return true;
  if (count_up(counter, 1) + 1 != static_cast<uint64_t>(blocks)) return false;
  store_flag(counter, uint64_t{0});
  return true;
}

// As the macros in args.h, but worked out on the spot.
DEVICE bool has_flow(const plan &plan, int flow) {
  return (anew_unless_known(plan.collective) & flow) != 0;
}
DEVICE bool has_owners(const plan &plan) {
  return !has_flow(plan, ~TO_ROOT);
}
DEVICE bool is_source(const plan &plan, int rank) {
  return !has_flow(plan, FROM_ROOT) || rank == anew(plan.root);
}
DEVICE bool is_target(const plan &plan, int rank) {
  return !has_flow(plan, TO_ROOT) || rank == anew(plan.root);
}

// Where the slice for or from a rank starts, if that side is sliced.
DEVICE uint64_t slice_start(const plan &plan, flow side, int rank) {
  return has_flow(plan, side) ? anew(plan.bytes) * rank : 0;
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

DEVICE heap_state *state_of(const heap_state *own, int rank) {
  return reinterpret_cast<heap_state *>(load_constant(&own->heaps[rank]));
}

// From one rank's heap to another's. Computing the address saves a trip to memory.
DEVICE char *heap_seen_from(const launch_head &head, char *heap, int its_rank, int rank) {
  if (anew(head.plan.one_memory) == 0)
    return reinterpret_cast<char *>(state_of(reinterpret_cast<heap_state *>(heap), rank));
  return heap + (int64_t{its_rank - rank} * head.layout.spacing);
}

DEVICE char *stage_of(const launch_head &head, int rank) {
  return head.stage + (uint64_t{anew(head.stage_layout.spacing)} * rank);
}

// Lets tests make a rank a slow reader, and its last warp the slowest.
DEVICE void hold(int microseconds) {
  sleep_microseconds(microseconds * (warp_index() == kWarps - 1 ? 2 : 1));
}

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

  DEVICE Rank(const launch_head &launch, const rank_call &own_call, uint64_t number, bool is_broken)
      : head(launch),
        plan(launch.plan),
        layout(launch.layout),
        call(own_call),
        epoch(number),
        broken(is_broken) {}

  // In a call of several rounds, hearing the others is also what frees a bank.
  DEVICE bool may_skip_results() const {
    return !is_target(plan, call.rank) && anew_unless_known(plan.rounds) == 1;
  }

  DEVICE bool ends_call() const { return head.is_usual || anew(head.end_step) == plan.steps; }

  DEVICE heap_state *state() const { return reinterpret_cast<heap_state *>(call.heap); }
  DEVICE char *heap_of(int rank) const { return heap_seen_from(head, call.heap, call.rank, rank); }

  // Banks alternate with each round. Calls have an odd number of rounds, so also between calls.
  DEVICE char *slot(char *heap, slots region, uint32_t round, int source,
                    uint32_t bank_mask = BANKS - 1) const {
    const uint32_t bank = (anew(static_cast<uint32_t>(epoch)) + round) & bank_mask;
    return heap + (region.offset + (((bank * plan.rank_count) + source) * region.stride));
  }

  DEVICE char *header(char *heap, int source) const {
    return slot(heap, layout.headers, 0, source, BRIEF_BANKS - 1);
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

  DEVICE void hold_if_asked() const {
    if (!head.is_usual && anew(call.hold_microseconds) != 0) hold(anew(call.hold_microseconds));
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
