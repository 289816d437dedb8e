#ifndef PARTCCL_CORE_HASH_H
#define PARTCCL_CORE_HASH_H

#include <stdint.h>

// FNV-1a: tells honest names apart, and no more.
static inline uint64_t hash_text(const char *text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (; *text != '\0'; text++) hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
  return hash;
}

#endif
