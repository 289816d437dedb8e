// Accesses to users' buffers, which start and end anywhere.
#ifndef PARTCCL_KERNELS_USER_MEMORY_H
#define PARTCCL_KERNELS_USER_MEMORY_H

#include "kernels/platform/platform.h"

namespace {

template <int Bytes>
DEVICE bool is_aligned(const void *address) {
  return !kAccessesNeedAlignment || reinterpret_cast<uintptr_t>(address) % Bytes == 0;
}

// How much of `limit` bytes from `at` lies before `end`.
DEVICE uint32_t bytes_before(uint64_t end, uint64_t at, uint32_t limit) {
  return at < end ? static_cast<uint32_t>(smaller<uint64_t>(end - at, limit)) : 0;
}

// The first `bytes` of a pack, followed by zeros: in one access, by elements, or byte by byte.
template <class Bits, int Bytes>
DEVICE Pack<Bytes> load_user(const char *from, uint32_t bytes) {
  const bool whole = bytes == Bytes && is_aligned<Bytes>(from);
  Pack<Bytes> pack = {};
  if (whole) pack = load_pack<Bytes>(from, false);
  if (LIKELY(whole || bytes == 0)) return pack;
  if constexpr (kLanes == 1) {
    __builtin_memcpy(&pack, from, bytes);
  } else if (is_aligned<sizeof(Bits)>(from)) {
    Bits elements[Bytes / sizeof(Bits)] = {};
    UNROLLED
    for (uint32_t i = 0; i < Bytes / sizeof(Bits); i++) {
      if (i * sizeof(Bits) < anew_in_lane(bytes))
        elements[i] = load_element<Bits>(from + (i * sizeof(Bits)));
    }
    pack = bit_cast<Pack<Bytes>>(elements);
  } else {
    ROLLED
    while (bytes != 0) {
      UNROLLED
      for (int i = (Bytes / 4) - 1; i > 0; i--)
        pack.word[i] = (pack.word[i] << 8) | (pack.word[i - 1] >> 24);
      pack.word[0] = (pack.word[0] << 8) | load_element<uint8_t>(from + --bytes);
    }
  }
  return pack;
}

template <class Bits, int Bytes>
DEVICE void store_user(char *to, uint32_t bytes, Pack<Bytes> pack) {
  const bool whole = bytes == Bytes && is_aligned<Bytes>(to);
  if (whole) store_pack<Bytes>(to, pack, false);
  if (LIKELY(whole || bytes == 0)) return;
  if constexpr (kLanes == 1) {
    __builtin_memcpy(to, &pack, bytes);
  } else if (is_aligned<sizeof(Bits)>(to)) {
    Bits elements[Bytes / sizeof(Bits)];
    __builtin_memcpy(elements, &pack, Bytes);
    UNROLLED
    for (uint32_t i = 0; i < Bytes / sizeof(Bits); i++) {
      if (i * sizeof(Bits) < anew_in_lane(bytes))
        store_element(to + (i * sizeof(Bits)), elements[i]);
    }
  } else {
    ROLLED
    for (uint32_t done = 0; done < bytes; done++) {
      store_element(to + done, static_cast<uint8_t>(pack.word[0]));
      UNROLLED
      for (int i = 1; i < Bytes / 4; i++)
        pack.word[i - 1] = (pack.word[i - 1] >> 8) | (pack.word[i] << 24);
      pack.word[(Bytes / 4) - 1] >>= 8;
    }
  }
}

}  // namespace

#endif
