// Direct: each rank does its share of the work in the users' own buffers, and all meet.
#ifndef PARTCCL_KERNELS_DIRECT_H
#define PARTCCL_KERNELS_DIRECT_H

#include "kernels/bulk.h"
#include "kernels/door.h"

namespace {

// Whether this thread counts its block as a visitor before the headers are heard.
DEVICE bool visits_early(const Rank &self) {
  return kVisitsBeginEarly && thread_index() == kThreads - 1 &&
         anew(self.call.reach) != REACH_NONE && anew_unless_known(self.head.end_step) > 1;
}

template <kernel_family Family>
DEVICE void prepare_for_direct(const Rank &self, Roster &roster) {
  if (Family != FAMILY_words && visits_early(self)) roster.may_visit = begin_visit(self.state());
}

DEVICE void forgo_direct(const Rank &self) {
  if (visits_early(self)) end_visit(self.state());
}

// A late peer may yet hear this rank's offer of its buffers.
template <kernel_family Family>
DEVICE void withdraw_offer(const Rank &self) {
  if (Family == FAMILY_words) return;
  forgo_direct(self);
  if (thread_index() == kThreads - 1 && anew(self.call.reach) != REACH_NONE)
    take_back_buffers(self.state(), self.plan.rank_count);
}

template <class Element>
class Direct {
 public:
  DEVICE Direct(const Rank &self, Roster &roster, Consensus consensus)
      : self_(self), roster_(roster), consensus_(consensus) {}

  DEVICE void run(Steps steps) const {
    const auto works = [&] { return anew(block_index()) < consensus_.blocks; };
    if (!kVisitsBeginEarly) roster_.may_visit = begin_visit(self_.state());
    // A block that is shut out misses the meeting, and so gives up there.
    if (works() && steps.has(0) && LIKELY(reread(roster_.may_visit))) {
      if (!self_.ends_call() && thread() == 0) {
        store_flag(&self_.state()->finished_call, self_.epoch + 1);
      }
      self_.hold_if_asked();
      if constexpr (kIsMoved<Element>) {
        move();
      } else {
        reduce();
      }
      sync_block();
      arrive(self_, 1);
    }
    if (thread_index() == 0) end_visit(self_.state());
    if (works() && steps.has(1) && !await_meeting(self_, 1))
      take_back_buffers(self_.state(), self_.plan.rank_count);
  }

 private:
  static DEVICE uint32_t thread() { return (block_index() * kThreads) + thread_index(); }
  DEVICE bool streams() const { return self_.plan.streaming != 0; }

  // Of a buffer that is not sliced, each rank takes a part.
  DEVICE Share<uint64_t> my_share() const {
    const uint64_t part = self_.plan.direct_slice_bytes;
    const uint64_t start =
        has_flow(self_.plan, SEND_SLICED | RECV_SLICED) ? 0 : part * self_.call.rank;
    return {start + (thread() * kPackBytes),
            static_cast<uint32_t>(consensus_.blocks * kThreads * kPackBytes),
            smaller(start + part, self_.plan.bytes)};
  }

  DEVICE void reduce() const {
    const struct plan &plan = self_.plan;
    const bool has_one_output = has_flow(plan, TO_ROOT | SEND_SLICED);
    if (has_one_output) {
      ROLLED
      for (int peer = thread_index(); peer < plan.rank_count; peer += kThreads)
        roster_.inputs[peer] += slice_start(plan, SEND_SLICED, self_.call.rank);
      if (thread_index() == 0)
        roster_.outputs[0] = has_flow(plan, TO_ROOT) ? roster_.outputs[plan.root] : self_.call.recv;
      sync_block();
    }
    reduce_roster<Element>(self_, roster_, has_one_output ? 1 : plan.rank_count, my_share(),
                           consensus_.aligned(), thread() == 0,
                           [&](bool /*is_own*/) { return streams(); });
  }

  // Each rank sends its own data, or else fetches the root's.
  DEVICE void move() const {
    const struct plan &plan = self_.plan;
    const int rank = self_.call.rank;
    const Share<uint64_t> share = my_share();
    uint64_t start = share.first - (thread() * kPackBytes);
    if (start >= share.end) return;
    const char *input = has_flow(plan, FROM_ROOT) ? roster_.inputs[plan.root] : self_.call.send;
    const uint64_t in_output = slice_start(plan, RECV_SLICED, rank);
    if (!has_flow(plan, TO_ROOT | SEND_SLICED) && consensus_.aligned() && kLanes > 1) {
      start = share.end / kPackBytes * kPackBytes;
      spread(input, in_output, {share.first, share.stride, start});
      if (LIKELY(start == share.end)) return;
    }
    const bool scatters = plan.collective == COLLECTIVE_SCATTER;
    const bool has_one_target = scatters || has_flow(plan, TO_ROOT);
    const int first_target = has_flow(plan, TO_ROOT) ? plan.root : rank;
    const int targets = has_one_target ? 1 : plan.rank_count;
    auto &legs = roster_.legs[kOutward];
    ROLLED
    for (int i = thread_index(); i < targets; i += kThreads) {
      const int target =
          first_target + i - (first_target + i < plan.rank_count ? 0 : plan.rank_count);
      legs.each[i] = {(scatters ? self_.call.recv : roster_.outputs[target]) + in_output + start,
                      input + slice_start(plan, SEND_SLICED, target) + start};
      legs.count = targets;
      legs.streaming = {streams(), streams()};
      legs.bytes = share.end - start;
    }
    sync_block();
    copy_legs(legs, {static_cast<uint32_t>((warp_index() * consensus_.blocks) + block_index()),
                     static_cast<uint32_t>(consensus_.blocks * kWarps)});
  }

  // Reads once what goes to all ranks.
  DEVICE void spread(const char *input, uint64_t in_output, Share<uint64_t> share) const {
    transfer<(kLoadsInFlight + 1) / 2>(
        share, [&](uint64_t at) { return load_pack<kPackBytes>(input + at, streams()); },
        [&](uint64_t at, const Data &data) {
          PAIRWISE
          for (int target = 0; target < self_.plan.rank_count; target++) {
            char *output = reread(roster_.outputs[target]) + in_output;
            if (output != input) store_pack(output + at, data, streams());
          }
        });
  }

  const Rank &self_;
  Roster &roster_;
  Consensus consensus_;
};

}  // namespace

#endif
