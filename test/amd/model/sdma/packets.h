// Decodes a ring of SDMA packets, by the layouts in ROCr's sdma_registers.h.
#ifndef PARTCCL_TEST_AMD_MODEL_SDMA_PACKETS_H
#define PARTCCL_TEST_AMD_MODEL_SDMA_PACKETS_H

#include <cstdint>
#include <deque>

struct Packet {
  enum class Kind : uint8_t { kCopy, kFence, kAdd };

  Kind kind;
  char *to;
  uint64_t bytes;  // that it writes
  const char *from = nullptr;
  uint64_t value = 0;
};

struct Ring {
  const uint32_t *words;
  uint32_t bytes;
};

// Appends the packets between two byte counts, less the NOPs. Says what is wrong, or gives NULL.
const char *Decode(Ring ring, uint64_t begin, uint64_t end, std::deque<Packet> &packets);

#endif
