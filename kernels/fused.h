// Several brief calls in one launch, a block for each. Peers see the same headers and words as if
// each were launched alone, so ranks need not fuse alike.
#ifndef PARTCCL_KERNELS_FUSED_H
#define PARTCCL_KERNELS_FUSED_H

#include "kernels/header.h"
#include "kernels/overlap.h"

namespace {

DEVICE rank_call call_of(const fused_call &entry) {
  rank_call call = {};
  call.heap = entry.heap;
  call.send = entry.send;
  call.recv = entry.recv;
  call.rank = entry.rank;
  return call;
}

DEVICE launch_head head_of(launch_head head, const fused_call &entry) {
  struct plan &plan = head.plan;
  plan.signature = {entry.count, entry.kind};
  plan.bytes = entry.bytes;
  plan.reciprocal = entry.reciprocal;
  plan.slot_bytes = (entry.bytes + kPairPayload - 1) / kPairPayload * kPairPayload;
  plan.rounds = 1;
  plan.collective = entry.collective;
  plan.root = entry.root;
  plan.algorithm = ALGORITHM_WORDS;
  plan.operation = smaller<uint8_t>(entry.operation, OPERATION_AVERAGE);  // none is scaled
  plan.is_signed = entry.is_signed;
  return head;
}

// Every block has read the counter before the last one moves it past all the calls.
DEVICE void count_fused_calls(const Rank &first) {
  const launch_head &head = first.head;
  sync_block();
  if (thread_index() != 0 || !is_last_of(&first.state()->counted_blocks, block_count())) return;
  const uint64_t calls = uint64_t{head.later_calls + 1U} << CALL_FRACTION_BITS;
  if (kLaunchesOverlap && head.plan.one_memory != 0 && head.first_step == 0)
    add_to_counter(&started_calls(head, first.call)[first.call.rank], calls);
  if (first.ends_call()) add_to_counter(&first.state()->calls, calls);
}

class Fused {
 public:
  DEVICE Fused(const launch_args &args, int row) : args_(args), row_(row) {}

  DEVICE void run() {
    await_previous_kernel();
    const rank_call first_call = call_of(entry(0));
    const Rank first(head(), first_call);
    first_epoch_ = first.epoch;
    is_broken_ = first.broken ? 1 : 0;
    ROLLED
    for (int i = block_index(); head().first_step == 0 && i < calls(); i += anew(block_count())) {
      with_call(i, [](const Rank &self) INLINED {
        send_headers<Moved>(self, nullptr, kOutOfReach);
        WordsOneShot<Moved>(self, {0, 1}, nullptr).publish(0, 0);
      });
    }
    with_call(0, [](const Rank &self) INLINED { count_fused_calls(self); });
    ROLLED
    for (int i = block_index(); head().end_step > 1 && i < calls(); i += anew(block_count())) {
      with_call(i, [](const Rank &self) INLINED { check_headers(self); });
      if (ONLY_MOVES(entry(i))) {
        take<Moved>(i);
      } else {
        with_element(entry(i).element, [&](auto element) INLINED { take<decltype(element)>(i); });
      }
    }
  }

 private:
  DEVICE const launch_head &head() const { return argument_anew(args_).head; }
  DEVICE int calls() const { return head().later_calls + 1; }

  DEVICE const fused_call &entry(int index) const {
    return argument_anew(args_).fused[(anew(row_) * calls()) + index];
  }

  // Each phase reads the call afresh, so that none holds another's registers.
  template <class Visit>
  DEVICE void with_call(int index, Visit visit) const {
    const fused_call &own = entry(opaque(index));
    const launch_head own_head = head_of(head(), own);
    const rank_call call = call_of(own);
    visit(Rank(own_head, call, first_epoch_ + index, anew(is_broken_) != 0));
  }

  template <class Element>
  DEVICE void take(int index) const {
    with_call(index, [](const Rank &self)
                         INLINED { WordsOneShot<Element>(self, {0, 1}, nullptr).take(0); });
  }

  const launch_args &args_;
  int row_;
  uint64_t first_epoch_ = 0;
  uint32_t is_broken_ = 0;
};

}  // namespace

#endif
