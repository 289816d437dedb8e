// Copies between buffers of any alignment.
#ifndef PARTCCL_KERNELS_COPY_H
#define PARTCCL_KERNELS_COPY_H

#include "kernels/rank.h"
#include "kernels/reduce.h"
#include "kernels/user_memory.h"

namespace {

using Data = Pack<kPackBytes>;

constexpr uint32_t kWarpBytes = kLanes * kPackBytes;
// What a warp has in flight at once.
constexpr uint32_t kPieceBytes = kLanes == 1 ? 1U << 24 : kLoadsInFlight * kWarpBytes;

// The warps that make a copy together.
struct Copiers {
  uint32_t index;
  uint32_t count;
};

// Which sides of a copy should not stay in the cache.
struct Streaming {
  bool from;
  bool to;
};

DEVICE void copy_each_byte(char *to, const char *from, uint32_t first, uint32_t limit) {
  ROLLED
  for (uint32_t at = first + lane_index(); at < limit; at += kLanes)
    store_element(to + at, load_element<uint8_t>(from + at));
}

DEVICE void copy_packs(char *to, const char *from, uint32_t bytes, Streaming streaming) {
  transfer<kLoadsInFlight>(
      Share<uint32_t>{static_cast<uint32_t>(lane_index() * kPackBytes), kWarpBytes, bytes},
      [&](uint32_t at) { return load_pack<kPackBytes>(from + at, streaming.from); },
      [&](uint32_t at, const Data &data) { store_pack(to + at, data, streaming.to); });
}

struct Straddle {
  Data packs[2];

  // The pack that starts `skew` bytes in.
  DEVICE Data from_byte(uint32_t skew) const {
    constexpr int kWords = kPackBytes / 4;
    uint32_t words[2 * kWords];
    __builtin_memcpy(words, packs, sizeof words);
    UNROLLED
    for (int by = kWords / 2; by > 0; by /= 2) {
      UNROLLED
      for (int i = 0; i + by < 2 * kWords; i++)
        words[i] = (skew & (4 * by)) != 0 ? words[i + by] : words[i];
    }
    Data pack;
    UNROLLED
    for (int i = 0; i < kWords; i++) {
      pack.word[i] =
          static_cast<uint32_t>(((uint64_t{words[i + 1]} << 32) | words[i]) >> (8 * (skew % 4)));
    }
    return pack;
  }
};

// Stores are aligned packs. Where loads then are not, each is put together from two that are.
DEVICE void copy_ragged_piece(char *to, const char *from, uint32_t bytes, Streaming streaming) {
  const uint32_t skew = kAccessesNeedAlignment ? static_cast<uint32_t>(from - to) % kPackBytes : 0;
  // This keeps those loads inside the source.
  const uint32_t margin = skew != 0 ? kPackBytes : 0;
  const uint32_t start = smaller<uint32_t>((-bit_cast<uintptr_t>(to) % kPackBytes) + margin, bytes);
  const uint32_t end =
      start + ((bytes - start - smaller(margin, bytes - start)) & ~(kPackBytes - 1U));
  transfer<(kLoadsInFlight + 3) / 4>(
      Share<uint32_t>{start + (lane_index() * kPackBytes), kWarpBytes, end},
      [&](uint32_t at) {
        Straddle two = {{load_pack<kPackBytes>(from + at - skew, false)}};
        if (skew != 0) two.packs[1] = load_pack<kPackBytes>(from + at - skew + kPackBytes, false);
        return two;
      },
      [&](uint32_t at, const Straddle &two) {
        store_pack(to + at, kAccessesNeedAlignment ? two.from_byte(skew) : two.packs[0],
                   streaming.to);
      });
  copy_each_byte(to, from, 0, start);
  copy_each_byte(to, from, end, bytes);
}

// For one warp.
DEVICE void copy_piece(char *to, const char *from, uint32_t bytes, Streaming streaming) {
  if constexpr (kLanes == 1) {
    const uint32_t streamed = streaming.to ? bytes & ~(kPackBytes - 1U) : 0;
    copy_packs(to, from, streamed, streaming);
    if (streamed < bytes) __builtin_memmove(to + streamed, from + streamed, bytes - streamed);
  } else if (LIKELY(is_aligned<kPackBytes>(to) && is_aligned<kPackBytes>(from) &&
                    bytes % kPackBytes == 0)) {
    copy_packs(to, from, bytes, streaming);
  } else {
    copy_ragged_piece(to, from, bytes, streaming);
  }
}

// For one warp, and scratch that starts at a line and has been read.
DEVICE void discard(const char *scratch, uint32_t bytes) {
  ROLLED
  for (uint32_t at = lane_index() * kLineBytes; at < bytes; at += kLanes * kLineBytes)
    discard_line(scratch + at);
}

struct Leg {
  char *to;
  const char *from;
};

// Copies of one size, which a block keeps in shared memory.
template <int Capacity>
struct Legs {
  uint32_t count;
  Streaming streaming;
  uint64_t bytes;
  Leg each[Capacity];
};

// Kept in registers across a loop, all ranks' addresses would leave no room for loads in flight.
template <class Value>
DEVICE Value reread(const Value &in_shared_memory) {
  return *const_cast<const volatile Value *>(&in_shared_memory);
}

// Shares the legs' pieces among some warps: visit(to, from, bytes, streaming). Pieces shrink until
// every warp has one.
template <int Capacity, class Visit>
DEVICE void for_my_pieces(const Legs<Capacity> &legs, Copiers warps, Visit visit) {
  if (legs.count == 0) return;
  uint32_t piece = kPieceBytes;
  ROLLED
  while (kLanes > 1 && piece > kWarpBytes && piece / 2 * warps.count >= legs.bytes * legs.count)
    piece /= 2;
  ROLLED
  for (uint32_t job = warps.index;; job += warps.count) {
    const uint32_t count = Capacity == 1 ? 1 : anew(reread(legs.count));
    const uint64_t start = uint64_t{job / count} * piece;
    const uint32_t bytes = anew(bytes_before(reread(legs.bytes), start, piece));
    if (bytes == 0) return;
    const Leg &leg = legs.each[job % count];
    visit(reread(leg.to) + start, reread(leg.from) + start, bytes,
          Streaming{anew(reread(legs.streaming.from)), anew(reread(legs.streaming.to))});
  }
}

template <int Capacity>
DEVICE void copy_legs(const Legs<Capacity> &legs, Copiers warps) {
  for_my_pieces(legs, warps,
                [](char *to, const char *from, uint32_t bytes, Streaming streaming) INLINED {
                  if (to != from) copy_piece(to, from, bytes, streaming);
                });
}

// One copy, for whole blocks.
DEVICE void copy_together(char *to, const char *from, uint64_t bytes, Copiers warps,
                          Streaming streaming) {
  BLOCK_SHARED Legs<1> leg;
  sync_block();
  if (thread_index() == 0) leg = {1, streaming, bytes, {{to, from}}};
  sync_block();
  copy_legs(leg, warps);
}

}  // namespace

#endif
