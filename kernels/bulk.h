// Large sizes: plain loads and stores between meetings. A block meets the block of the same number
// on every rank, since those are the only ones that touch the same bytes of scratch.
#ifndef PARTCCL_KERNELS_BULK_H
#define PARTCCL_KERNELS_BULK_H

#include "kernels/header.h"

namespace {

constexpr uint32_t kWarpBytes = kLanes * kPackBytes;

DEVICE uint64_t round_up(uint64_t value, uint32_t unit) {
  return (value + unit - 1) / unit * unit;
}

template <class Element>
class Bulk {
  using Bits = typename Element::Bits;
  using Data = Pack<kPackBytes>;

 public:
  DEVICE Bulk(const Rank &self, Roster &roster, Consensus consensus, bool direct)
      : self_(self),
        roster_(roster),
        blocks_(consensus.blocks),
        aligned_((consensus.facts & kMisaligned) == 0),
        direct_(direct) {}

  // Direct: reduce one's slice from all inputs into all outputs, and meet.
  // Staged: step s scatters round s, reduces round s - 1 and gathers round s - 2.
  DEVICE void run(uint32_t first_step, uint32_t end_step) const {
    const uint32_t rounds = self_.plan.rounds;
    const uint32_t steps = direct_ ? 2 : rounds + 2;
    ROLLED
    for (uint32_t step = first_step; step < smaller(end_step, steps); step++) {
      const bool reduces = direct_ ? step == 0 : step - 1 < rounds;
      if (!direct_ && reduces) aim_at_staging(step - 1);
      if (step > 0 && !await_meeting(step)) return;
      self_.hold_if_asked();
      if (!direct_) exchange_chunks(step);
      if (reduces) reduce(direct_ ? direct_share() : staged_share(step - 1));
      if (step + 1 < steps) arrive(step + 1);
    }
  }

 private:
  DEVICE uint64_t *meeting_flag(char *heap, int rank) const {
    return reinterpret_cast<uint64_t *>(heap + self_.layout.meetings) +
           ((block_index() * self_.plan.rank_count) + rank);
  }

  DEVICE uint64_t meeting_number(uint32_t step) const { return (self_.epoch << 24) + step; }

  DEVICE void arrive(uint32_t step) const {
    sync_block();
    if (thread_index() < self_.plan.rank_count) release_fence(self_.plan.one_memory != 0);
    ROLLED
    for (int peer = thread_index(); peer < self_.plan.rank_count; peer += kThreads) {
      store_flag(meeting_flag(self_.heap_of(peer), self_.call.rank), meeting_number(step));
    }
  }

  DEVICE bool await_meeting(uint32_t step) const {
    bool heard = true;
    ROLLED
    for (int peer = thread_index(); heard && peer < self_.plan.rank_count; peer += kThreads) {
      heard = await(self_, [&] {
        // The peer may be at the next meeting already.
        const uint64_t lead = load_flag(meeting_flag(self_.call.heap, peer)) - meeting_number(step);
        return lead <= 1 ? kNobody : peer;
      });
      acquire_fence();
    }
    return !any_thread(!heard);
  }

  DEVICE Share<uint64_t> direct_share() const {
    const uint64_t slice = self_.plan.direct_slice_bytes;
    const uint64_t start = slice * self_.call.rank;
    const uint32_t thread = (block_index() * kThreads) + thread_index();
    return {start + (thread * kPackBytes), static_cast<uint32_t>(blocks_ * kThreads * kPackBytes),
            smaller(start + slice, self_.plan.bytes)};
  }

  // This block's part of a slot, and where that lies in the users' buffers.
  struct Chunk {
    uint32_t in_slot;
    uint64_t in_user;
    uint32_t bytes;
  };

  DEVICE uint32_t chunk_bytes() const {
    return static_cast<uint32_t>(
        round_up((self_.plan.slot_bytes + blocks_ - 1) / blocks_, kWarpBytes));
  }

  DEVICE Chunk chunk_of(uint32_t round, int owner) const {
    const struct plan &plan = self_.plan;
    const uint32_t in_slot = block_index() * chunk_bytes();
    const uint64_t in_user =
        (((uint64_t{round} * plan.rank_count) + owner) * plan.slot_bytes) + in_slot;
    return {
        in_slot, in_user,
        bytes_before(plan.bytes, in_user, bytes_before(plan.slot_bytes, in_slot, chunk_bytes()))};
  }

  DEVICE Share<uint64_t> staged_share(uint32_t round) const {
    return {static_cast<uint32_t>(thread_index() * kPackBytes), kThreads * kPackBytes,
            chunk_of(round, self_.call.rank).bytes};
  }

  // Points the roster at the slots that this round's reduction reads and writes.
  DEVICE void aim_at_staging(uint32_t round) const {
    const rank_call &call = self_.call;
    const Chunk chunk = chunk_of(round, call.rank);
    ROLLED
    for (int peer = thread_index(); peer < self_.plan.rank_count; peer += kThreads) {
      roster_.inputs[peer] =
          peer == call.rank
              ? call.send + chunk.in_user
              : self_.slot(call.heap, self_.layout.scattered_chunks, round, peer) + chunk.in_slot;
      roster_.outputs[1 + peer] =
          self_.slot(self_.heap_of(peer), self_.layout.published_chunks, round, call.rank) +
          chunk.in_slot;
    }
    if (thread_index() == 0) roster_.outputs[0] = call.recv + chunk.in_user;
  }

  DEVICE void reduce(Share<uint64_t> share) const {
    const int ranks = self_.plan.rank_count;
    const int outputs = direct_ ? ranks : 1 + self_.audience();
    const bool streaming = self_.plan.streaming != 0;
    const Accumulator<Element, kPackBytes> sum(self_.plan, roster_.scalars);
    const uint64_t whole_end = aligned_ ? share.end / kPackBytes * kPackBytes : 0;
    fold(
        sum, ranks, Share<uint64_t>{share.first, share.stride, whole_end},
        [&](uint64_t at, int rank) {
          return load_pack<kPackBytes>(roster_.inputs[rank] + at,
                                       streaming && (direct_ || rank == self_.call.rank));
        },
        [&](uint64_t at, const Data &data) {
          ROLLED
          for (int i = 0; i < outputs; i++) {
            store_pack(roster_.outputs[i] + at, data, streaming && (direct_ || i == 0));
          }
        });

    if (whole_end == share.end) return;
    if (aligned_) {
      // Only a partial pack is left, which the first thread of the share takes.
      if (thread_index() != 0 || (direct_ && block_index() != 0) || whole_end < share.first) return;
      share.first = whole_end;
    }
    fold_in_shape<1, 1>(
        sum, ranks, share,
        [&](uint64_t at, int rank) {
          return load_user<Bits, kPackBytes>(roster_.inputs[rank] + at,
                                             bytes_before(share.end, at, kPackBytes));
        },
        [&](uint64_t at, const Data &data) {
          ROLLED
          for (int i = 0; i < outputs; i++) {
            store_user<Bits>(roster_.outputs[i] + at, bytes_before(share.end, at, kPackBytes),
                             data);
          }
        });
  }

  // Scatters to and gathers from every peer, in pieces that a warp has in flight at once.
  DEVICE void exchange_chunks(uint32_t step) const {
    constexpr uint32_t kPieceBytes = kLanes == 1 ? 1U << 20 : kLoadsInFlight * kWarpBytes;
    const rank_call &call = self_.call;
    const uint32_t peers = self_.plan.rank_count - 1;
    const uint32_t pieces = (chunk_bytes() + kPieceBytes - 1) / kPieceBytes;
    ROLLED
    for (uint32_t job = warp_index(); job < 2 * peers * pieces; job += kWarps) {
      const bool scatters = job < peers * pieces;
      const uint32_t round = scatters ? step : step - 2;
      if (round >= self_.plan.rounds) continue;
      const uint32_t other = job % peers;
      const int peer = static_cast<int>(other < call.rank ? other : other + 1);
      const uint32_t start = (job / peers - (scatters ? 0 : pieces)) * kPieceBytes;
      const Chunk chunk = chunk_of(round, peer);
      char *slot =
          scatters
              ? self_.slot(self_.heap_of(peer), self_.layout.scattered_chunks, round, call.rank)
              : self_.slot(self_.published(), self_.layout.published_chunks, round, peer);
      slot += chunk.in_slot + start;
      const uint64_t at = chunk.in_user + start;
      copy(scatters ? slot : call.recv + at, scatters ? call.send + at : slot,
           bytes_before(chunk.bytes, start, kPieceBytes), scatters);
    }
  }

  DEVICE void copy(char *to, const char *from, uint32_t bytes, bool from_user) const {
    const bool streaming = self_.plan.streaming != 0;
    const Share<uint32_t> share = {static_cast<uint32_t>(lane_index() * kPackBytes), kWarpBytes,
                                   bytes};
    if constexpr (kLanes == 1) {
      __builtin_memcpy(to, from, bytes);
    } else if (aligned_ && bytes % kPackBytes == 0) {
      transfer<kLoadsInFlight>(
          share,
          [&](uint32_t at) { return load_pack<kPackBytes>(from + at, streaming && from_user); },
          [&](uint32_t at, const Data &data) {
            store_pack(to + at, data, streaming && !from_user);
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
  int blocks_;
  bool aligned_;
  bool direct_;
};

}  // namespace

#endif
