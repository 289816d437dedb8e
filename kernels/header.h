// Every call starts with a header from each rank to each other: its signature, its vote on going
// direct, and what the others need to know of its arguments.
#ifndef PARTCCL_KERNELS_HEADER_H
#define PARTCCL_KERNELS_HEADER_H

#include "kernels/copy.h"
#include "kernels/words.h"

namespace {

enum HeaderField { kCountField, kFactsField, kSendField, kRecvField, kScalarField, kHeaderFields };
static_assert(kHeaderFields * sizeof(WordPair) <= HEADER_BYTES);

// The upper half of kFactsField: the rank's block count, and these.
constexpr uint32_t kBlocksMask = 0xffff;
constexpr uint32_t kOutOfReach = 1U << 16;
constexpr uint32_t kMisaligned = 1U << 17;
constexpr uint32_t kUnheard = 1U << 18;

enum Direction { kInward, kOutward, kDirections };

// What a block keeps of the headers, and then of each step through the stage.
struct Roster {
  const char *inputs[MAX_RANKS];
  char *outputs[MAX_RANKS + 1];
  uint64_t scalars[MAX_RANKS];
  uint32_t facts[MAX_RANKS];
  Legs<MAX_RANKS> legs[kDirections];
  uint32_t reduced_bytes;
  bool may_visit;
};

// True of some rank, and the least block count.
struct Consensus {
  uint32_t facts;
  int blocks;

  DEVICE bool aligned() const { return (anew_in_lane(facts) & kMisaligned) == 0; }
};

template <class Element>
DEVICE uint64_t scalar_of(const rank_call &call) {
  if (call.scalar_is_address == 0) return call.scalar;
  return load_element<typename Element::Bits>(bit_cast<const char *>(call.scalar));
}

DEVICE uint32_t facts_of(const plan &plan, const rank_call &call, bool may_go_direct) {
  if (!may_go_direct) return kOutOfReach;
  const uint64_t starts = bit_cast<uint64_t>(call.send) | bit_cast<uint64_t>(call.recv) |
                          (has_flow(plan, SEND_SLICED | RECV_SLICED) ? plan.bytes : 0);
  const bool aligned = is_aligned<kPackBytes>(bit_cast<const void *>(starts));
  return block_count() | (call.reach == REACH_NONE ? kOutOfReach : 0) | (aligned ? 0 : kMisaligned);
}

// All fields are written every time, so that none grows as old as its flag's period.
template <class Element>
DEVICE void send_headers(const Rank &self, const view *views, uint32_t facts) {
  const rank_call &call = self.call;
  const bool in_reach = (facts & kOutOfReach) == 0;
  if (in_reach) release_earlier_kernels();
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count && !self.broken; peer += kThreads) {
    view buffers = {};
    if (in_reach) {
      buffers = call.reach == REACH_BY_VIEWS
                    ? views[call.first_view + peer]
                    : view{bit_cast<uint64_t>(call.send), bit_cast<uint64_t>(call.recv)};
    }
    const bool scaled = self.plan.operation == OPERATION_SCALED_SUM;
    const uint64_t fields[kHeaderFields] = {
        self.plan.signature.count, self.plan.signature.kind | (uint64_t{facts} << 32), buffers.send,
        buffers.recv, scaled ? scalar_of<Element>(call) : 0};
    char *header = self.header(self.heap_of(peer), call.rank);
    UNROLLED
    for (int i = 0; i < kHeaderFields; i++) {
      store_words(header + (i * sizeof(WordPair)), with_flag(fields[i], self.flag<uint32_t>(0)));
    }
  }
  if (thread_index() == 0 && !self.broken) record_collective(self);
}

RARE void report_mismatch(heap_state *state, int rank, int rank_count, signature own, int peer,
                          signature theirs) {
  if (!break_rank(state)) return;
  board_rank &report = state->board->ranks[rank];
  store_flag(&report.counts[0], own.count);
  store_flag(&report.kinds[0], own.kind);
  store_flag(&report.counts[1], theirs.count);
  store_flag(&report.kinds[1], theirs.kind);
  raise_fault(state, rank, rank_count, FAULT_MISMATCH, peer);
}

// Reads the first `used` fields. False if the wait was given up, or the signatures differ.
DEVICE bool receive_header(const Rank &self, int peer, int used,
                           WordPair (&fields)[kHeaderFields]) {
  const char *header = self.header(self.call.heap, peer);
  const auto complete = [&] {
    uint32_t difference = 0;
    UNROLLED
    for (int i = 0; i < kHeaderFields; i++) {
      if (i < used) fields[i] = load_words(header + (i * sizeof(WordPair)));
    }
    UNROLLED
    for (int i = 0; i < kHeaderFields; i++) {
      if (i < used) difference |= flag_difference(fields[i], self.flag<uint32_t>(0));
    }
    return difference == 0;
  };
  if (self.broken || !await(self, peer, complete)) return false;
  const signature theirs = {payload_of(fields[kCountField]),
                            static_cast<uint32_t>(fields[kFactsField].low)};
  if (LIKELY(theirs.count == self.plan.signature.count &&
             theirs.kind == self.plan.signature.kind)) {
    return true;
  }
  report_mismatch(self.state(), self.call.rank, self.plan.rank_count, self.plan.signature, peer,
                  theirs);
  return false;
}

// The whole block calls this.
DEVICE void check_headers(const Rank &self) {
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count; peer += kThreads) {
    WordPair fields[kHeaderFields] = {};
    if (!receive_header(self, peer, kSendField, fields)) break;
  }
  sync_block();
  if (thread_index() == 0) clear_idle_pairs(self);
}

// Likewise.
DEVICE Consensus hear_headers(const Rank &self, uint32_t own_facts, Roster &roster) {
  // The scalar lies in a CPU cache line of its own, which is not fetched without need.
  const bool scaled = self.plan.operation == OPERATION_SCALED_SUM;
  bool differs = false;
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count; peer += kThreads) {
    WordPair fields[kHeaderFields] = {};
    const bool heard = receive_header(self, peer, scaled ? kHeaderFields : kScalarField, fields);
    acquire_fence();
    roster.inputs[peer] = bit_cast<const char *>(payload_of(fields[kSendField]));
    roster.outputs[peer] = bit_cast<char *>(payload_of(fields[kRecvField]));
    if (scaled) roster.scalars[peer] = payload_of(fields[kScalarField]);
    roster.facts[peer] = heard ? static_cast<uint32_t>(fields[kFactsField].high) : kUnheard;
    differs |= roster.facts[peer] != own_facts;
  }
  Consensus consensus = {own_facts, block_count()};
  differs = any_thread(differs);
  if (block_index() == 0 && thread_index() == kThreads - 1) clear_idle_pairs(self);
  if (LIKELY(!differs)) return consensus;
  ROLLED
  for (int peer = 0; peer < self.plan.rank_count; peer++) {
    consensus.facts |= roster.facts[peer];
    consensus.blocks =
        smaller(consensus.blocks, static_cast<int>(roster.facts[peer] & kBlocksMask));
  }
  return consensus;
}

// Block 0 sends this rank's headers. It checks the others' on the side, unless all blocks listen.
template <class Element>
DEVICE Consensus exchange_headers(const Rank &self, const view *views, uint32_t facts,
                                  bool all_listen, Roster &roster) {
  const launch_head &head = self.head;
  if (block_index() == 0 && head.first_step == 0) send_headers<Element>(self, views, facts);
  if (head.end_step > 1 && all_listen) return hear_headers(self, facts, roster);
  if (head.end_step > 1 && head.first_step <= 1) check_headers(self);
  return {kOutOfReach, 0};
}

// Runs ahead of a call whose blocks would keep other work off the GPU while they wait, and lasts
// until all ranks have come. It sends a part of the header, which the call then repeats.
DEVICE void usher(const Rank &self) {
  const auto flag = self.flag<uint32_t>(0);
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count && !self.broken; peer += kThreads) {
    store_words(self.header(self.heap_of(peer), self.call.rank),
                with_flag(self.plan.signature.count, flag));
    if (peer == 0) record_collective(self);
  }
  ROLLED
  for (int peer = thread_index(); peer < self.plan.rank_count; peer += kThreads) {
    const char *header = self.header(self.call.heap, peer);
    if (!await(self, peer, [&] { return flag_difference(load_words(header), flag) == 0; })) return;
  }
}

}  // namespace

#endif
