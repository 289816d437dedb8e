// The next kernel of a stream may be launched while this one runs, which hides a microsecond. It
// then takes up room, so it is admitted only once every rank's blocks of this call have theirs.
#ifndef PARTCCL_KERNELS_OVERLAP_H
#define PARTCCL_KERNELS_OVERLAP_H

#include "kernels/wait.h"

namespace {

constexpr bool kLaunchesOverlap = kLanes > 1 && kPartitionsShareMemory;

DEVICE uint64_t *started_calls(const launch_head &head, const rank_call &call) {
  return reinterpret_cast<heap_state *>(heap_seen_from(head, call.heap, call.rank, 0))
      ->started_calls;
}

// This needs nothing from the previous kernel, and so can come before the wait for it.
DEVICE void announce_start(const launch_head &head, const rank_call &call) {
  if (!kLaunchesOverlap || head.plan.one_memory == 0 || head.first_step != 0) return;
  if (thread_index() == 0) add_to_counter(&started_calls(head, call)[call.rank], share_of_call());
}

// The next kernel needs the consent of all blocks, so one warp of block 0 can speak for them.
DEVICE void admit_once_all_have_started(const Rank &self) {
  if (block_index() == 0) {
    if (warp_index() != 1) return;
    const uint64_t *started = started_calls(self.head, self.call);
    bool all_there = true;
    ROLLED
    for (int peer = lane_index(); peer < self.plan.rank_count && all_there; peer += kLanes) {
      all_there = await(self, peer, [&] {
        return (load_flag(&started[peer]) >> CALL_FRACTION_BITS) > self.epoch;
      });
    }
    if (any_lane(!all_there)) return;
  }
  admit_next_kernel();
}

}  // namespace

#endif
