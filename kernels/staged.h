// Staged two-shot, for buffers that peers cannot reach: a pipeline through scratch, in which
// step s scatters round s, reduces round s - 1 and gathers round s - 2.
// Copy engines can do the sending instead, between launches. Step s then reduces round s - lag and
// gathers round s - 2 x lag, so that with a lag of 2 they work while the next step runs.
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
    ROLLED
    for (int step = steps.start(); step < smaller(steps.end, rounds + (2 * lag)); step++) {
      const bool reduces = step >= lag && step < rounds + lag;
      if (reduces) aim_roster(step - lag);
      if (step >= lag &&
          any_thread(!(by_engines() ? await_shipment(step - lag) : await_meeting(self_, step))))
        return;
      self_.hold_if_asked();
      if (reduces) reduce(opaque(step) - lag);
      exchange(opaque(step));
      if (step <= rounds && !by_engines()) arrive(self_, step + 1);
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

  // This block's part of a slot, and where that lies in the users' buffers.
  struct Chunk {
    uint32_t in_slot;
    uint64_t in_user;
    uint32_t bytes;
  };

  DEVICE Chunk chunk_of(uint32_t round, int owner) const {
    const struct plan &plan = self_.plan;
    const uint32_t in_slot = opaque(block_index()) * chunk_bytes_;
    const uint64_t in_user =
        (((uint64_t{anew(round)} * plan.rank_count) + owner) * plan.slot_bytes) + in_slot;
    return {
        in_slot, in_user,
        bytes_before(plan.bytes, in_user, bytes_before(plan.slot_bytes, in_slot, chunk_bytes_))};
  }

  // With two ranks a result goes back in the slot that its input came in. That takes no more
  // stores than publishing it, and on a CPU it halves the moves of cache lines between cores.
  DEVICE bool answers_in_place() const {
    return anew_unless_known(self_.plan.rank_count) == 2 && anew(self_.plan.one_memory) != 0 &&
           !by_engines();
  }

  DEVICE char *slot(char *heap, slots region, uint32_t round, int source) const {
    if (!by_engines()) return self_.slot(heap, region, round, source);
    return heap + ENGINE_SLOT(self_.plan, region, round, source);
  }

  DEVICE char *input_slot(uint32_t round, int owner, int source) const {
    return slot(self_.heap_of(owner), self_.layout.scattered_chunks, round, source);
  }

  DEVICE char *result_slot(uint32_t round, int owner, char *readers_heap) const {
    if (answers_in_place()) return input_slot(round, owner, 1 - owner);
    // Engines take results from their owner's heap to each reader's.
    return slot(by_engines() ? self_.call.heap : readers_heap, self_.layout.published_chunks, round,
                owner);
  }

  // Points the roster at the slots that this round's reduction reads and writes.
  DEVICE void aim_roster(uint32_t round) const {
    const rank_call &call = self_.call;
    ROLLED
    for (int peer = thread_index(); peer < self_.plan.rank_count; peer += kThreads) {
      const Chunk chunk = chunk_of(round, call.rank);
      roster_.inputs[peer] = peer == call.rank ? call.send + chunk.in_user
                                               : input_slot(round, call.rank, peer) + chunk.in_slot;
      roster_.outputs[1 + peer] =
          result_slot(round, call.rank, self_.heap_of(peer)) + chunk.in_slot;
      if (peer == 0) roster_.outputs[0] = call.recv + chunk.in_user;
    }
  }

  DEVICE bool streams() const { return self_.plan.streaming != 0; }

  DEVICE void reduce(uint32_t round) const {
    const Share<uint64_t> share = {static_cast<uint32_t>(thread_index() * kPackBytes),
                                   kThreads * kPackBytes, chunk_of(round, self_.call.rank).bytes};
    reduce_roster<Element>(self_, roster_, 1 + (by_engines() ? 1 : self_.audience()), share,
                           consensus_.aligned(), thread_index() == 0,
                           [&](bool is_own) { return is_own && streams(); });
  }

  // Gathers from and scatters to every peer. A job is one piece of one peer's chunk, and it
  // gathers first, as the two may use one slot.
  DEVICE void exchange(int step) const {
    const rank_call &call = self_.call;
    const uint32_t peers = anew_unless_known(self_.plan.rank_count) - 1;
    const uint32_t pieces =
        (opaque(static_cast<int>(chunk_bytes_)) + kPieceBytes - 1) / kPieceBytes;
    ROLLED
    for (uint32_t job = warp_index(); job < peers * pieces; job += kWarps) {
      const int peer = static_cast<int>(job % peers) + (job % peers >= call.rank);
      const uint32_t start = job / peers * kPieceBytes;
      const int behind = 2 * self_.plan.lag;
      const int last_round = smaller(step - by_engines(), static_cast<int>(self_.plan.rounds) - 1);
      ROLLED
      for (int round = step >= behind ? step - behind : step; round <= last_round;
           round += behind) {
        const bool scatters = round == step;
        const Chunk chunk = chunk_of(round, peer);
        char *place = scatters ? input_slot(round, peer, call.rank)
                               : result_slot(round, peer, self_.published());
        place += chunk.in_slot + start;
        const uint64_t at = chunk.in_user + start;
        copy(scatters ? place : call.recv + at, scatters ? call.send + at : place,
             bytes_before(chunk.bytes, start, kPieceBytes), scatters);
      }
    }
  }

  DEVICE void copy(char *to, const char *from, uint32_t bytes, bool from_user) const {
    const Share<uint32_t> share = {static_cast<uint32_t>(lane_index() * kPackBytes), kWarpBytes,
                                   bytes};
    if (kLanes == 1 && (from_user || !streams())) {
      __builtin_memcpy(to, from, bytes);
    } else if (LIKELY(consensus_.aligned() && bytes % kPackBytes == 0)) {
      transfer<kLoadsInFlight>(
          share,
          [&](uint32_t at) { return load_pack<kPackBytes>(from + at, streams() && from_user); },
          [&](uint32_t at, const Data &data) {
            store_pack(to + at, data, streams() && !from_user);
          });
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
