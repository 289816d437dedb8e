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

DEVICE void run_fused(const launch_args &args, int row) {
  const int count = args.head.later_calls + 1;
  const rank_call first_call = call_of(args.fused[row * count]);
  await_previous_kernel();
  const Rank first(args.head, first_call);
  const auto for_my_calls = [&](auto visit) {
    ROLLED
    for (int i = block_index(); i < count; i += block_count()) {
      const fused_call &entry = argument_anew(args).fused[(row * count) + i];
      const launch_head head = head_of(argument_anew(args).head, entry);
      const rank_call call = call_of(entry);
      visit(Rank(head, call, first.epoch + i, first.broken), entry.element);
    }
  };
  constexpr Workers kAlone = {0, 1};

  if (args.head.first_step == 0) {
    for_my_calls([&](const Rank &self, int /*element*/) {
      send_headers<Moved>(self, nullptr, kOutOfReach);
      WordsOneShot<Moved>(self, kAlone, nullptr).publish(0, 0);
    });
  }
  count_fused_calls(first);
  if (!first.ends_call()) return;
  for_my_calls([&](const Rank &self, int element) {
    check_headers(self);
    if (ONLY_MOVES(self.plan)) {
      WordsOneShot<Moved>(self, kAlone, nullptr).take(0);
    } else {
      with_element(element,
                   [&](auto type) { WordsOneShot<decltype(type)>(self, kAlone, nullptr).take(0); });
    }
  });
}

}  // namespace

#endif
