// Copies between buffers of any alignment.
#ifndef PARTCCL_KERNELS_COPY_H
#define PARTCCL_KERNELS_COPY_H

#include "kernels/reduce.h"
#include "kernels/user_memory.h"

namespace {

using Data = Pack<kPackBytes>;

// The threads that make a copy together.
struct Copiers {
  uint32_t index;
  uint32_t count;
};

// Which sides of a copy should not stay in the cache.
struct Streaming {
  bool from;
  bool to;
};

template <class Index>
DEVICE void copy_each_byte(char *to, const char *from, Index start, Index end, Copiers copiers) {
  ROLLED
  for (Index at = start + copiers.index; at < end; at += copiers.count)
    store_element(to + at, load_element<uint8_t>(from + at));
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
template <class Index>
DEVICE void copy_bytes(char *to, const char *from, Index bytes, Copiers copiers,
                       Streaming streaming) {
  if constexpr (kLanes == 1) {
    const Index start = uint64_t{bytes} * copiers.index / copiers.count;
    const Index end = uint64_t{bytes} * (copiers.index + 1) / copiers.count;
    if (!streaming.to) {
      if (start < end) __builtin_memmove(to + start, from + start, end - start);
      return;
    }
  }
  const uint32_t skew = kAccessesNeedAlignment ? static_cast<uint32_t>(from - to) % kPackBytes : 0;
  // This keeps those loads inside the source.
  const uint32_t margin = skew != 0 ? kPackBytes : 0;
  const uint32_t to_boundary = -bit_cast<uintptr_t>(to) % kPackBytes;
  const Index start = smaller<Index>(to_boundary + margin, bytes);
  const Index packs = (bytes - start - smaller<Index>(margin, bytes - start)) / kPackBytes;
  const Share<Index> share = {start + (copiers.index * kPackBytes), copiers.count * kPackBytes,
                              start + (packs * kPackBytes)};
  if (LIKELY(skew == 0)) {
    transfer<kLoadsInFlight>(
        share, [&](Index at) { return load_pack<kPackBytes>(from + at, streaming.from); },
        [&](Index at, const Data &data) { store_pack(to + at, data, streaming.to); });
  } else if constexpr (kAccessesNeedAlignment) {
    transfer<kLoadsInFlight / 2>(
        share,
        [&](Index at) {
          const char *first = from + at - skew;
          return Straddle{{load_pack<kPackBytes>(first, false),
                           load_pack<kPackBytes>(first + kPackBytes, false)}};
        },
        [&](Index at, const Straddle &two) {
          store_pack(to + at, two.from_byte(skew), streaming.to);
        });
  }
  if (LIKELY(start == 0 && share.end == bytes)) return;
  copy_each_byte<Index>(to, from, 0, start, copiers);
  copy_each_byte(to, from, share.end, bytes, copiers);
}

}  // namespace

#endif
