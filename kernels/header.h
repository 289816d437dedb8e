// Every call starts with a header from each rank to each other: its signature, its vote on going
// direct, and what the others need to know of its arguments.
#ifndef PARTCCL_KERNELS_HEADER_H
#define PARTCCL_KERNELS_HEADER_H

#include "kernels/words.h"

namespace {

enum HeaderField { kCountField, kFactsField, kSendField, kRecvField, kScalarField, kHeaderFields };
static_assert(kHeaderFields * sizeof(WordPair) <= HEADER_BYTES);

// The upper half of kFactsField: the rank's block count, and these.
constexpr uint32_t kBlocksMask = 0xffff;
constexpr uint32_t kOutOfReach = 1U << 16;
constexpr uint32_t kMisaligned = 1U << 17;
constexpr uint32_t kUnheard = 1U << 18;

// What a block keeps of the headers.
struct Roster {
  const char *inputs[MAX_RANKS];
  char *outputs[MAX_RANKS + 1];
  uint64_t scalars[MAX_RANKS];
  uint32_t facts[MAX_RANKS];
};

// True of some rank, and the least block count.
struct Consensus {
  uint32_t facts;
  int blocks;
};

template <class Element>
DEVICE uint64_t scalar_of(const rank_call &call) {
  if (call.scalar_is_address == 0) return call.scalar;
  return load_element<typename Element::Bits>(bit_cast<const char *>(call.scalar));
}

template <class Element>
DEVICE void send_headers(const Rank &self) {
  const rank_call &call = self.call;
  if (call.reach != REACH_NONE) release_earlier_kernels();
  const bool aligned = is_aligned<kPackBytes>(call.send) && is_aligned<kPackBytes>(call.recv);
  const uint64_t facts =
      block_count() | (call.reach == REACH_NONE ? kOutOfReach : 0) | (aligned ? 0 : kMisaligned);
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count; peer += kThreads) {
    if (self.broken) return;
    const view buffers = call.reach == REACH_BY_VIEWS
                             ? self.args.views[call.first_view + peer]
                             : view{bit_cast<uint64_t>(call.send), bit_cast<uint64_t>(call.recv)};
    const uint64_t fields[kHeaderFields] = {self.plan.signature.count,
                                            self.plan.signature.kind | (facts << 32), buffers.send,
                                            buffers.recv, scalar_of<Element>(call)};
    char *header = self.slot(self.heap_of(peer), self.layout.headers, 0, call.rank);
    UNROLLED
    for (int i = 0; i < kHeaderFields; i++) {
      store_words(header + (i * sizeof(WordPair)), with_flag(fields[i], self.flag<uint32_t>(0)));
    }
  }
}

DEVICE void report_mismatch(const Rank &self, int peer, signature theirs) {
  board_rank &report = self.state()->board->ranks[self.call.rank];
  store_flag(&report.counts[0], self.plan.signature.count);
  store_flag(&report.kinds[0], self.plan.signature.kind);
  store_flag(&report.counts[1], theirs.count);
  store_flag(&report.kinds[1], theirs.kind);
  raise_fault(self.state(), self.call.rank, self.plan.rank_count, FAULT_MISMATCH, peer);
}

// Returns the peer's facts.
DEVICE uint32_t receive_header(const Rank &self, int peer, Roster &roster) {
  const char *header = self.slot(self.call.heap, self.layout.headers, 0, peer);
  // The scalar lies in a CPU cache line of its own, which is not fetched without need.
  const int used = self.plan.operation == OPERATION_SCALED_SUM ? kHeaderFields : kScalarField;
  WordPair fields[kHeaderFields] = {};
  const bool heard = !self.broken && await(self, [&] {
    bool complete = true;
    UNROLLED
    for (int i = 0; i < kHeaderFields; i++) {
      if (i < used) fields[i] = load_words(header + (i * sizeof(WordPair)));
    }
    UNROLLED
    for (int i = 0; i < kHeaderFields; i++) {
      if (i < used) complete &= has_flag(fields[i], self.flag<uint32_t>(0));
    }
    return complete ? kNobody : peer;
  });
  if (!heard) return kUnheard;
  acquire_fence();

  const uint64_t facts = payload_of(fields[kFactsField]);
  const signature theirs = {payload_of(fields[kCountField]), static_cast<uint32_t>(facts)};
  if (theirs.count != self.plan.signature.count || theirs.kind != self.plan.signature.kind) {
    if (claim_first(&self.state()->broken)) report_mismatch(self, peer, theirs);
    return kUnheard;
  }
  roster.inputs[peer] = bit_cast<const char *>(payload_of(fields[kSendField]));
  roster.outputs[peer] = bit_cast<char *>(payload_of(fields[kRecvField]));
  roster.scalars[peer] = payload_of(fields[kScalarField]);
  return static_cast<uint32_t>(facts >> 32);
}

// The whole block calls this.
DEVICE Consensus receive_headers(const Rank &self, Roster &roster) {
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count; peer += kThreads) {
    roster.facts[peer] = receive_header(self, peer, roster);
  }
  sync_block();
  Consensus consensus = {0, MAX_BLOCKS};
  for (int peer = 0; peer < self.plan.rank_count; peer++) {
    consensus.facts |= roster.facts[peer];
    consensus.blocks =
        smaller(consensus.blocks, static_cast<int>(roster.facts[peer] & kBlocksMask));
  }
  return consensus;
}

}  // namespace

#endif
