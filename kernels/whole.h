// One-shot through the stage: each rank publishes its whole input, and takes what it needs of the
// others'. That reads the most, but has one wait, which costs far more where processes take turns.
#ifndef PARTCCL_KERNELS_WHOLE_H
#define PARTCCL_KERNELS_WHOLE_H

#include "kernels/bulk.h"

namespace {

template <class Element>
class Whole {
 public:
  DEVICE Whole(const Rank &self, Roster &roster) : self_(self), roster_(roster) {}

  DEVICE void run(Steps steps) const {
    if (steps.has(0)) publish();
    if (!steps.has(1) || !is_target(self_.plan, self_.call.rank) || !await_sources()) return;
    self_.hold_if_asked();
    if constexpr (kIsMoved<Element>) {
      collect();
    } else {
      reduce();
    }
  }

 private:
  static DEVICE Copiers all_warps() {
    return {static_cast<uint32_t>((warp_index() * block_count()) + block_index()),
            static_cast<uint32_t>(block_count() * kWarps)};
  }

  DEVICE char *slot_of(int source) const {
    const slots region = self_.head.stage_layout.whole;
    const uint32_t bank = anew(static_cast<uint32_t>(self_.epoch)) % BANKS;
    return stage_of(self_.head, source) + region.offset + (bank * region.stride);
  }

  DEVICE const char *my_part_of(int source) const {
    return slot_of(source) + slice_start(self_.plan, SEND_SLICED, self_.call.rank);
  }

  // The ranks' block counts are not known yet, so the last block speaks for all.
  DEVICE void publish() const {
    const struct plan &plan = self_.plan;
    const int rank = self_.call.rank;
    if (!is_source(plan, rank)) return;
    const uint64_t bytes = plan.bytes * (has_flow(plan, SEND_SLICED) ? plan.rank_count : 1);
    copy_together(slot_of(rank), self_.call.send, bytes, all_warps(), {});
    sync_block();
    if (thread_index() != 0) return;
    release_fence(plan.one_memory != 0);
    if (!is_last_of(&self_.state()->counted_blocks, block_count())) return;
    release_fence(plan.one_memory != 0);
    ROLLED
    for (int peer = 0; peer < plan.rank_count; peer++) {
      store_flag(&reinterpret_cast<heap_state *>(self_.heap_of(peer))->published_calls[rank],
                 self_.epoch + 1);
    }
  }

  DEVICE bool await_sources() const {
    bool heard = true;
    ROLLED
    for (int peer = thread_index(); peer < self_.plan.rank_count && heard; peer += kThreads) {
      if (!is_source(self_.plan, peer)) continue;
      const uint64_t *published = &self_.state()->published_calls[peer];
      heard = await(self_, peer, [&] { return load_flag(published) > self_.epoch; });
      acquire_fence();
    }
    return !any_thread(!heard);
  }

  DEVICE void collect() const {
    const struct plan &plan = self_.plan;
    const int sources = has_flow(plan, FROM_ROOT) ? 1 : plan.rank_count;
    auto &legs = roster_.legs[kInward];
    ROLLED
    for (int i = thread_index(); i < sources; i += kThreads) {
      const int source = has_flow(plan, FROM_ROOT) ? plan.root : i;
      legs.each[i] = {self_.call.recv + slice_start(plan, RECV_SLICED, source), my_part_of(source)};
      legs.count = sources;
      legs.streaming = {};
      legs.bytes = plan.bytes;
    }
    sync_block();
    copy_legs(legs, all_warps());
  }

  DEVICE void reduce() const {
    const struct plan &plan = self_.plan;
    ROLLED
    for (int peer = thread_index(); peer < plan.rank_count; peer += kThreads)
      roster_.inputs[peer] = my_part_of(peer);
    if (thread_index() == 0) roster_.outputs[0] = self_.call.recv;
    sync_block();
    const uint32_t thread = (block_index() * kThreads) + thread_index();
    const Share<uint64_t> share = {thread * kPackBytes,
                                   static_cast<uint32_t>(block_count() * kThreads * kPackBytes),
                                   plan.bytes};
    const bool aligned =
        is_aligned<kPackBytes>(self_.call.recv) && is_aligned<kPackBytes>(my_part_of(0));
    reduce_roster<Element>(self_, roster_, 1, share, aligned, thread == 0,
                           [](bool /*is_own*/) { return false; });
  }

  const Rank &self_;
  Roster &roster_;
};

}  // namespace

#endif
