#ifndef PARTCCL_CORE_OVERLAP_H
#define PARTCCL_CORE_OVERLAP_H

#include <stdbool.h>
#include <stdint.h>

static inline bool buffers_overlap(const void *a, uint64_t a_bytes, const void *b,
                                   uint64_t b_bytes) {
  const uintptr_t first = (uintptr_t)a;
  const uintptr_t second = (uintptr_t)b;
  return first < second ? second - first < a_bytes : first - second < b_bytes;
}

#endif
