// What the algorithms for large sizes share: plain loads and stores, between meetings. A block
// meets the block of the same number on every rank, as only those touch the same bytes of scratch.
#ifndef PARTCCL_KERNELS_BULK_H
#define PARTCCL_KERNELS_BULK_H

#include "kernels/header.h"

namespace {

DEVICE uint64_t *meeting_flag(const Rank &self, char *heap, int rank) {
  return reinterpret_cast<uint64_t *>(heap + self.layout.meetings) +
         ((anew(block_index()) * self.plan.rank_count) + rank);
}

DEVICE uint64_t meeting_number(const Rank &self, uint32_t step) {
  return (anew(self.epoch) << 24) + step;
}

// After the block's barrier.
DEVICE void arrive(const Rank &self, uint32_t step) {
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count; peer += kThreads) {
    uint64_t *flag = meeting_flag(self, self.heap_of(peer), self.call.rank);
    if (peer < kThreads) release_fence(self.plan.one_memory != 0);
    store_flag(flag, meeting_number(self, step));
  }
}

// False, for the threads that waited, if the wait was given up.
DEVICE bool await_meeting(const Rank &self, uint32_t step) {
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count; peer += kThreads) {
    const uint64_t *flag = meeting_flag(self, self.call.heap, peer);
    // The peer may be at the next meeting already.
    if (!await(self, peer, [&] { return load_flag(flag) - meeting_number(self, step) <= 1; })) {
      return false;
    }
    acquire_fence();
  }
  return true;
}

// Reduces a share of the roster's inputs into its first `outputs` outputs. The threads whose shares
// interleave end alike, and `leads` is true of the first.
template <class Element, class Streams>
DEVICE void reduce_roster(const Rank &self, const Roster &roster, int outputs,
                          Share<uint64_t> share, bool aligned, bool leads, Streams streaming) {
  using Bits = typename Element::Bits;
  const int ranks = anew_unless_known(self.plan.rank_count);
  const Accumulator<Element, kPackBytes> sum(self.plan, roster.scalars);
  const uint64_t whole_end = aligned ? share.end / kPackBytes * kPackBytes : 0;
  fold(
      sum, ranks, Share<uint64_t>{share.first, share.stride, whole_end},
      [&](uint64_t at, int rank) -> decltype(auto) {
        return load_pack<kPackBytes>(reread(roster.inputs[rank]) + at,
                                     streaming(rank == self.call.rank));
      },
      [&](uint64_t at, const Data &data) {
        PAIRWISE
        for (int i = 0; i < outputs; i++)
          store_pack(reread(roster.outputs[i]) + at, data, streaming(i == 0));
      });

  if (LIKELY(whole_end == share.end)) return;
  if (aligned) {
    // Only a partial pack is left.
    if (!leads || whole_end < share.first) return;
    share.first = whole_end;
  }
  fold_many_ranks<1>(
      sum, ranks, share,
      [&](uint64_t at, int rank) {
        return load_user<Bits, kPackBytes>(roster.inputs[rank] + at,
                                           bytes_before(share.end, at, kPackBytes));
      },
      [&](uint64_t at, const Data &data) {
        ROLLED
        for (int i = 0; i < outputs; i++) {
          store_user<Bits>(roster.outputs[i] + at, bytes_before(share.end, at, kPackBytes), data);
        }
      });
}

}  // namespace

#endif
