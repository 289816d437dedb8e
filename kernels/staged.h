// Staged, for buffers that peers cannot reach: a pipeline through the stage. Step s scatters round
// s and reduces or takes round s - 1. Where there are owners, it also gathers round s - 2. Copy
// engines can do the sending instead, between launches. The distance is then the plan's lag, so
// that with a lag of 2 they work while the next step runs.
#ifndef PARTCCL_KERNELS_STAGED_H
#define PARTCCL_KERNELS_STAGED_H

#include "kernels/bulk.h"

namespace {

template <class Element>
class Staged {
  using Bits = typename Element::Bits;
  static constexpr uint32_t kWarpBytes = kLanes * kPackBytes;
  // What a warp has in flight at once.
  static constexpr uint32_t kPieceBytes = kLanes == 1 ? 1U << 24 : kLoadsInFlight * kWarpBytes;

 public:
  DEVICE Staged(const Rank &self, Roster &roster, Consensus consensus)
      : self_(self), roster_(roster), consensus_(consensus) {}

  DEVICE void run(Steps steps) {
    if (block_index() >= consensus_.blocks) return;
    const uint32_t per_block = (self_.plan.slot_bytes + consensus_.blocks - 1) / consensus_.blocks;
    chunk_bytes_ = (per_block + kWarpBytes - 1) / kWarpBytes * kWarpBytes;
    const int rounds = static_cast<int>(self_.plan.rounds);
    const int lag = self_.plan.lag;
    if (by_engines() && steps.has(0)) count_shipments(rounds + lag);
    const int end = rounds + (has_owners(self_.plan) || by_engines() ? 2 * lag : lag);
    ROLLED
    for (int step = steps.start(); step < smaller(steps.end, end); step++) {
      const bool reduces = !kIsMoved<Element> && step >= lag && step < rounds + lag;
      if (reduces) aim_roster(step - lag);
      if (step >= lag &&
          any_thread(!(by_engines() ? await_shipment(step - lag) : await_meeting(self_, step))))
        return;
      self_.hold_if_asked();
      if constexpr (!kIsMoved<Element>) {
        if (reduces) reduce(opaque(step) - lag);
      }
      exchange(opaque(step));
      if (step + 1 < end && !by_engines()) arrive(self_, step + 1);
    }
  }

 private:
  DEVICE bool by_engines() const {
    return anew_unless_known(self_.plan.algorithm) == ALGORITHM_ENGINES;
  }

  // Only later launches read the counts.
  DEVICE void count_shipments(int in_this_call) const {
    if (block_index() != 0 || thread_index() != 0) return;
    heap_state *state = self_.state();
    state->earlier_shipments = state->shipments;
    state->shipments += in_this_call;
  }

  DEVICE bool await_shipment(int number) const {
    const heap_state *state = self_.state();
    const uint64_t earlier = load_flag(&state->earlier_shipments) + number;
    ROLLED
    for (int peer = thread_index(); peer < self_.plan.rank_count; peer += kThreads) {
      if (peer == self_.call.rank) continue;
      if (!await(self_, peer, [&] { return load_flag(&state->arrivals[peer]) > earlier; }))
        return false;
      acquire_fence();
    }
    return true;
  }

  // This block's part of a slot, and where that lies in a user's buffer.
  struct Chunk {
    uint32_t in_slot;
    uint64_t in_user;
    uint32_t bytes;
  };

  // Owners' slices alternate, round by round.
  DEVICE Chunk chunk_of(uint32_t round, int peer, flow side) const {
    const struct plan &plan = self_.plan;
    const uint32_t in_slot = opaque(block_index()) * chunk_bytes_;
    const uint64_t slots_before =
        has_owners(plan) ? (uint64_t{anew(round)} * plan.rank_count) + peer : round;
    const uint64_t at = (slots_before * plan.slot_bytes) + in_slot;
    return {in_slot, slice_start(plan, side, peer) + at,
            bytes_before(plan.bytes, at, bytes_before(plan.slot_bytes, in_slot, chunk_bytes_))};
  }

  // What all ranks get is then written once, in its sender's stage.
  DEVICE bool publishes_once() const { return anew(self_.plan.one_memory) != 0 && !by_engines(); }

  // With two ranks a result goes back in the slot that its input came in. That takes no more
  // stores than publishing it, and on a CPU it halves the moves of cache lines between cores.
  DEVICE bool answers_in_place() const {
    return !kIsMoved<Element> && anew_unless_known(self_.plan.rank_count) == 2 && publishes_once();
  }

  DEVICE char *input_slot(uint32_t round, int reader, int source) const {
    return self_.stage_of(reader) +
           STAGE_SLOT(self_.plan, self_.head.stage_layout.inbox, round, source);
  }

  DEVICE char *result_slot(uint32_t round, int reader, int source) const {
    if (answers_in_place()) return input_slot(round, source, 1 - source);
    // Engines take results from their owner's stage to each reader's.
    if (by_engines()) reader = self_.call.rank;
    return self_.stage_of(publishes_once() ? source : reader) +
           STAGE_SLOT(self_.plan, self_.head.stage_layout.published, round,
                      publishes_once() ? 0 : source);
  }

  // The ranks to which an owner writes its results.
  DEVICE int result_readers() const {
    if (!has_owners(self_.plan)) return 0;
    if (publishes_once() || by_engines() || has_flow(self_.plan, TO_ROOT)) return 1;
    return self_.plan.rank_count;
  }

  // Points the roster at the slots that this round's reduction reads and writes.
  DEVICE void aim_roster(uint32_t round) const {
    const struct plan &plan = self_.plan;
    const rank_call &call = self_.call;
    const int first_slot = is_target(plan, call.rank) ? 1 : 0;
    ROLLED
    for (int peer = thread_index(); peer < plan.rank_count; peer += kThreads) {
      const Chunk chunk = chunk_of(round, call.rank, SEND_SLICED);
      roster_.inputs[peer] = peer == call.rank ? call.send + chunk.in_user
                                               : input_slot(round, call.rank, peer) + chunk.in_slot;
      roster_.outputs[first_slot + peer] =
          result_slot(round, has_flow(plan, TO_ROOT) ? plan.root : peer, call.rank) + chunk.in_slot;
      if (peer < first_slot)
        roster_.outputs[0] = call.recv + chunk_of(round, call.rank, RECV_SLICED).in_user;
    }
  }

  DEVICE bool streams() const { return self_.plan.streaming != 0; }

  DEVICE void reduce(uint32_t round) const {
    const int rank = self_.call.rank;
    const Share<uint64_t> share = {static_cast<uint32_t>(thread_index() * kPackBytes),
                                   kThreads * kPackBytes, chunk_of(round, rank, SEND_SLICED).bytes};
    reduce_roster<Element>(self_, roster_, is_target(self_.plan, rank) + result_readers(), share,
                           consensus_.aligned(), thread_index() == 0,
                           [&](bool is_own) { return is_own && streams(); });
  }

  // Whether a move's data is the same for all, and goes where results would.
  DEVICE bool is_published() const {
    return publishes_once() && !has_flow(self_.plan, TO_ROOT | SEND_SLICED);
  }

  struct Leg {
    char *to;  // NULL if there is nothing to copy
    const char *from;
    uint32_t bytes;
  };

  DEVICE Leg outward(uint32_t round, int peer) const {
    const struct plan &plan = self_.plan;
    const rank_call &call = self_.call;
    const Chunk chunk = chunk_of(round, peer, SEND_SLICED);
    const char *from = call.send + chunk.in_user;
    if constexpr (kIsMoved<Element>) {
      if (!is_source(plan, call.rank) || !is_target(plan, peer)) return {};
      if (peer == call.rank) {
        char *to = call.recv + chunk_of(round, peer, RECV_SLICED).in_user;
        return {to != from ? to : nullptr, from, chunk.bytes};
      }
      if (is_published()) {
        if (peer != (call.rank == 0 ? 1 : 0)) return {};
        return {result_slot(round, peer, call.rank) + chunk.in_slot, from, chunk.bytes};
      }
    }
    if (by_engines()) return {};
    return {input_slot(round, peer, call.rank) + chunk.in_slot, from, chunk.bytes};
  }

  DEVICE Leg inward(uint32_t round, int peer) const {
    const struct plan &plan = self_.plan;
    const rank_call &call = self_.call;
    const bool takes =
        kIsMoved<Element> ? peer != call.rank && is_source(plan, peer) : has_owners(plan);
    if (!takes || !is_target(plan, call.rank)) return {};
    const Chunk chunk = chunk_of(round, peer, RECV_SLICED);
    const char *slot = kIsMoved<Element> && !is_published() ? input_slot(round, call.rank, peer)
                                                            : result_slot(round, call.rank, peer);
    return {call.recv + chunk.in_user, slot + chunk.in_slot, chunk.bytes};
  }

  // Takes from and gives to every peer. A job is one piece of one peer's chunk, and it takes first,
  // as the two may use one slot. In a move a rank is its own peer too.
  DEVICE void exchange(int step) const {
    const uint32_t peers = anew_unless_known(self_.plan.rank_count) - (kIsMoved<Element> ? 0 : 1);
    const uint32_t pieces =
        (opaque(static_cast<int>(chunk_bytes_)) + kPieceBytes - 1) / kPieceBytes;
    ROLLED
    for (uint32_t job = warp_index(); job < peers * pieces; job += kWarps) {
      // In a move only some peers have work, which all warps should share.
      const int peer = kIsMoved<Element>
                           ? static_cast<int>(job / pieces)
                           : static_cast<int>(job % peers) + (job % peers >= self_.call.rank);
      const uint32_t start = (kIsMoved<Element> ? job % pieces : job / peers) * kPieceBytes;
      const int behind = (kIsMoved<Element> ? 1 : 2) * self_.plan.lag;
      const int last_round = smaller(step, static_cast<int>(self_.plan.rounds) - 1);
      ROLLED
      for (int round = step >= behind ? step - behind : step; round <= last_round;
           round += behind) {
        const Leg leg = round == step ? outward(round, peer) : inward(round, peer);
        if (leg.to == nullptr) continue;
        copy(leg.to + start, leg.from + start, bytes_before(leg.bytes, start, kPieceBytes),
             {streams() && round == step, streams() && (round != step || peer == self_.call.rank)});
      }
    }
  }

  DEVICE void copy(char *to, const char *from, uint32_t bytes, Streaming streaming) const {
    const auto lane = static_cast<uint32_t>(lane_index());
    const Share<uint32_t> share = {lane * kPackBytes, kWarpBytes, bytes};
    if constexpr (kIsMoved<Element> || kLanes == 1) {
      copy_bytes(to, from, bytes, {lane, kLanes}, streaming);
    } else if (LIKELY(consensus_.aligned() && bytes % kPackBytes == 0)) {
      // A reduction has no registers to spare for more.
      transfer<kLoadsInFlight>(
          share, [&](uint32_t at) { return load_pack<kPackBytes>(from + at, streaming.from); },
          [&](uint32_t at, const Data &data) { store_pack(to + at, data, streaming.to); });
    } else {
      transfer<1>(
          share,
          [&](uint32_t at) {
            return load_user<Bits, kPackBytes>(from + at, bytes_before(bytes, at, kPackBytes));
          },
          [&](uint32_t at, const Data &data) {
            store_user<Bits>(to + at, bytes_before(bytes, at, kPackBytes), data);
          });
    }
  }

  const Rank &self_;
  Roster &roster_;
  Consensus consensus_;
  uint32_t chunk_bytes_ = 0;
};

}  // namespace

#endif
