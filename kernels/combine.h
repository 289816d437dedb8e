// A reduction within one rank: a lone rank's scaled sum, or a result and its bias.
#ifndef PARTCCL_KERNELS_COMBINE_H
#define PARTCCL_KERNELS_COMBINE_H

#include "kernels/header.h"

namespace {

template <class Element>
DEVICE void combine(const plan &plan, const combination &work) {
  using Bits = typename Element::Bits;
  const rank_call &call = work.call;
  BLOCK_SHARED uint64_t scalar;
  if (thread_index() == 0) scalar = scalar_of<Element>(call);
  sync_block();
  const Share<uint64_t> share = {
      static_cast<uint32_t>(((block_index() * kThreads) + thread_index()) * kPackBytes),
      static_cast<uint32_t>(block_count() * kThreads * kPackBytes), plan.bytes};
  fold_many_ranks<1>(
      Accumulator<Element, kPackBytes>(plan, &scalar), plan.rank_count, share,
      [&](uint64_t at, int input) {
        return load_user<Bits, kPackBytes>((input == 0 ? call.send : work.second_input) + at,
                                           bytes_before(plan.bytes, at, kPackBytes));
      },
      [&](uint64_t at, const Data &data) {
        store_user<Bits>(call.recv + at, bytes_before(plan.bytes, at, kPackBytes), data);
      });
}

}  // namespace

#endif
