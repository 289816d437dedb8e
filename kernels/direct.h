// Direct two-shot: each rank reduces its slice from all inputs into all outputs, and all meet.
#ifndef PARTCCL_KERNELS_DIRECT_H
#define PARTCCL_KERNELS_DIRECT_H

#include "kernels/bulk.h"

namespace {

template <class Element>
class Direct {
 public:
  DEVICE Direct(const Rank &self, const Roster &roster, Consensus consensus)
      : self_(self), roster_(roster), consensus_(consensus) {}

  DEVICE void run(Steps steps) const {
    if (block_index() >= consensus_.blocks) return;
    const uint32_t thread = (block_index() * kThreads) + thread_index();
    if (steps.has(0)) {
      if (!self_.ends_call() && thread == 0) {
        store_flag(&self_.state()->finished_call, self_.epoch + 1);
      }
      const uint64_t slice = self_.plan.direct_slice_bytes;
      const uint64_t start = slice * self_.call.rank;
      const Share<uint64_t> share = {
          start + (thread * kPackBytes),
          static_cast<uint32_t>(consensus_.blocks * kThreads * kPackBytes),
          smaller(start + slice, self_.plan.bytes)};
      self_.hold_if_asked();
      reduce_roster<Element>(self_, roster_, self_.plan.rank_count, share, consensus_.aligned(),
                             thread == 0,
                             [&](bool /*is_own*/) { return self_.plan.streaming != 0; });
      arrive(self_, 1);
    }
    if (steps.has(1)) await_meeting(self_, 1);
  }

 private:
  const Rank &self_;
  const Roster &roster_;
  Consensus consensus_;
};

}  // namespace

#endif
