// Staged, for buffers that peers cannot reach: a pipeline through the stage. Step s scatters round
// s and reduces or takes round s - 1. Where there are owners, it also gathers round s - 2. Copy
// engines can do the sending instead, between launches. The distance is then the plan's lag, so
// that with a lag of 2 they work while the next step runs.
#ifndef PARTCCL_KERNELS_STAGED_H
#define PARTCCL_KERNELS_STAGED_H

#include "kernels/stage_slots.h"

namespace {

template <class Element>
class Staged : StageSlots {
  using Bits = typename Element::Bits;

 public:
  DEVICE Staged(const Rank &self, Roster &roster, Consensus consensus)
      : StageSlots(self, consensus, kIsMoved<Element>), roster_(roster) {}

  DEVICE void run(Steps steps) {
    if (block_index() >= consensus_.blocks) return;
    if (by_engines() && steps.has(0)) count_shipments(rounds() + lag());
    // The launch's steps include the headers'.
    ROLLED
    for (int step = steps.start(); step < smaller(given().end_step - 1, end()); step++) {
      const auto reduces = [&] {
        return !kIsMoved<Element> &&
               static_cast<uint32_t>(anew(step) - lag()) < given().plan.rounds;
      };
      if (reduces()) aim_roster(opaque(step) - lag());
      aim_legs<kInward>(opaque(step) - ((kIsMoved<Element> ? 1 : 2) * lag()));
      aim_legs<kOutward>(opaque(step));
      const bool heard = step < lag() ||
                         (by_engines() ? await_shipment(step - lag()) : await_meeting(self_, step));
      if (any_thread(!heard)) return;
      self_.hold_if_asked();
      if constexpr (!kIsMoved<Element>) {
        if (reduces()) reduce();
      }
      exchange();
      sync_block();
      if (step + 1 < end() && !by_engines()) arrive(self_, step + 1);
    }
  }

 private:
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
    const int first_slot = is_target(plan, anew(call.rank)) ? 1 : 0;
    ROLLED
    for (int peer = thread_index(); peer < plan.rank_count; peer += kThreads) {
      const Chunk chunk = chunk_of(round, call.rank, SEND_SLICED);
      roster_.inputs[peer] = peer == anew(call.rank)
                                 ? call.send + chunk.in_user
                                 : input_slot(round, call.rank, peer) + chunk.in_slot;
      roster_.outputs[first_slot + peer] =
          result_slot(round, has_flow(plan, TO_ROOT) ? given().plan.root : peer, call.rank) +
          chunk.in_slot;
      if (peer == 0) roster_.reduced_bytes = chunk.bytes;
      if (peer < first_slot)
        roster_.outputs[0] = call.recv + chunk_of(round, call.rank, RECV_SLICED).in_user;
    }
  }

  DEVICE bool streams() const { return given().plan.streaming != 0; }

  DEVICE bool discards() const {
    return kDiscardsLines && given().plan.discards != 0 && !answers_in_place();
  }

  DEVICE void reduce() const {
    const int rank = anew(self_.call.rank);
    const Share<uint64_t> share = {static_cast<uint32_t>(thread_index() * kPackBytes),
                                   kThreads * kPackBytes, anew(reread(roster_.reduced_bytes))};
    reduce_roster<Element>(self_, roster_, is_target(self_.plan, rank) + result_readers(), share,
                           consensus_.aligned(), thread_index() == 0,
                           [&](bool is_own) { return is_own && streams(); });
    if (!discards()) return;
    sync_block();
    ROLLED
    for (int peer = warp_index(); peer < self_.plan.rank_count; peer += kWarps) {
      if (peer != rank) discard(roster_.inputs[peer], roster_.reduced_bytes);
    }
  }

  // The peers to which a direction leads: `count` of them, from `first` on and round the end.
  struct Peers {
    int first;
    int count;
  };

  DEVICE Peers peers_of(Direction direction) const {
    const struct plan &plan = self_.plan;
    const int rank = anew(self_.call.rank);
    const Peers others = {rank + 1, anew_unless_known(plan.rank_count) - 1};
    if (direction == kInward) {
      if (!is_target(plan, rank) || (!kIsMoved<Element> && !has_owners(plan))) return {};
      return has_flow(plan, FROM_ROOT) ? Peers{given().plan.root, rank != given().plan.root}
                                       : others;
    }
    if constexpr (!kIsMoved<Element>) return by_engines() ? Peers{} : others;
    // In a move a rank is its own peer too, and engines serve only the others.
    if (!is_source(plan, rank)) return {};
    if (has_flow(plan, TO_ROOT))
      return {given().plan.root, !by_engines() || rank == given().plan.root};
    if (by_engines()) return {rank, 1};
    return {rank, is_published() ? 2 : plan.rank_count};
  }

  DEVICE Leg outward(uint32_t round, int peer, Chunk chunk) const {
    const rank_call &call = self_.call;
    const char *from = call.send + chunk.in_user;
    if (kIsMoved<Element> && peer == call.rank)
      return {call.recv + chunk_of(round, peer, RECV_SLICED).in_user, from};
    char *slot = kIsMoved<Element> && is_published() ? result_slot(round, peer, call.rank)
                                                     : input_slot(round, peer, call.rank);
    return {slot + chunk.in_slot, from};
  }

  DEVICE Leg inward(uint32_t round, int peer, Chunk chunk) const {
    const rank_call &call = self_.call;
    const char *slot = kIsMoved<Element> && !is_published() ? input_slot(round, call.rank, peer)
                                                            : result_slot(round, call.rank, peer);
    return {call.recv + chunk.in_user, slot + chunk.in_slot};
  }

  // A thread works out each, in warps that do not wait for the meeting. That leaves the registers
  // free for the copies.
  template <Direction Way>
  DEVICE void aim_legs(int round) const {
    constexpr bool kIsOutward = Way == kOutward;
    const Peers peers =
        static_cast<uint32_t>(round) < given().plan.rounds ? peers_of(Way) : Peers{};
    const int first = (thread_index() + ((2 + Way) * kLanes)) % kThreads;
    auto &legs = roster_.legs[Way];
    if (first == 0) {
      legs.count = peers.count;
      legs.streaming = {streams() && kIsOutward, streams() && !kIsOutward};
    }
    ROLLED
    for (int i = first; i < peers.count; i += kThreads) {
      const int ranks = anew_unless_known(self_.plan.rank_count);
      const int peer = peers.first + i - (peers.first + i < ranks ? 0 : ranks);
      const Chunk chunk = chunk_of(round, peer, kIsOutward ? SEND_SLICED : RECV_SLICED);
      legs.each[i] = kIsOutward ? outward(round, peer, chunk) : inward(round, peer, chunk);
      legs.bytes = has_owners(self_.plan) ? chunk.room : chunk.bytes;
      if (kIsOutward) fetch_ahead(chunk);
    }
  }

  DEVICE void fetch_ahead(Chunk chunk) const {
    if (given().plan.prefetches != 0 && consensus_.aligned() && chunk.bytes >= kPackBytes)
      prefetch(self_.call.send + chunk.in_user, chunk.bytes / kPackBytes * kPackBytes);
  }

  // A warp takes before it gives, and the same pieces, as the two may use one slot.
  DEVICE void exchange() const {
    const Copiers warps = {static_cast<uint32_t>(warp_index()), kWarps};
    ROLLED
    for (int direction = 0; direction < kDirections; direction++) {
      if constexpr (kIsMoved<Element>) {
        for_my_pieces(roster_.legs[direction], warps,
                      [&](char *to, const char *from, uint32_t bytes, Streaming streaming) INLINED {
                        if (to != from) copy_piece(to, from, bytes, streaming);
                        if (direction == kInward && !is_published()) discard_piece(from, bytes);
                      });
      } else {
        for_my_pieces(roster_.legs[direction], warps,
                      [&](char *to, const char *from, uint32_t bytes, Streaming streaming) INLINED {
                        copy(to, from,
                             within_buffer(direction == kOutward ? from : to, direction, bytes),
                             streaming);
                        if (direction == kInward && has_flow(self_.plan, TO_ROOT))
                          discard_piece(from, bytes);
                      });
      }
    }
  }

  // One that this warp alone reads.
  DEVICE void discard_piece(const char *piece, uint32_t bytes) const {
    if (!discards()) return;
    sync_warp();
    discard(piece, bytes);
  }

  // The last owners' slices are short.
  DEVICE uint32_t within_buffer(const char *at, int direction, uint32_t bytes) const {
    if (!has_owners(self_.plan)) return bytes;
    const char *buffer = direction == kOutward ? self_.call.send : self_.call.recv;
    return bytes_before(given().plan.bytes, at - buffer, bytes);
  }

  DEVICE void copy(char *to, const char *from, uint32_t bytes, Streaming streaming) const {
    if constexpr (kLanes == 1) {
      copy_piece(to, from, bytes, streaming);
    } else if (LIKELY(consensus_.aligned() && bytes % kPackBytes == 0)) {
      copy_packs(to, from, bytes, streaming);
    } else {
      // A reduction has no registers to spare for more.
      transfer<1>(
          Share<uint32_t>{static_cast<uint32_t>(lane_index() * kPackBytes), kWarpBytes, bytes},
          [&](uint32_t at) {
            return load_user<Bits, kPackBytes>(from + at, bytes_before(bytes, at, kPackBytes));
          },
          [&](uint32_t at, const Data &data) {
            store_user<Bits>(to + at, bytes_before(bytes, at, kPackBytes), data);
          });
    }
  }

  Roster &roster_;
};

}  // namespace

#endif
