// Types that the platform headers build on.
#ifndef PARTCCL_KERNELS_PLATFORM_COMMON_H
#define PARTCCL_KERNELS_PLATFORM_COMMON_H

#include <stddef.h>
#include <stdint.h>

#include "kernels/args.h"

// For a lambda that the compiler finds too large.
#define INLINED __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(static_cast<bool>(condition), true)

namespace {

// Bytes in registers.
template <int Bytes>
struct PACK_ALIGNMENT Pack {
  uint32_t word[Bytes / 4];
};

// Two 8-byte words, each written and read whole.
struct WordPair {
  uint64_t low;
  uint64_t high;
};

template <class To, class From>
DEVICE To bit_cast(const From &from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
DEVICE T smaller(T a, T b) {
  return b < a ? b : a;
}

}  // namespace

#endif
