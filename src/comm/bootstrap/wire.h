// What passes between a rank and the root. A rank sends its greeting, and then for each all-gather
// a uint32_t size and its record. The root answers each record, and says nothing to anyone else.
#ifndef PARTCCL_COMM_BOOTSTRAP_WIRE_H
#define PARTCCL_COMM_BOOTSTRAP_WIRE_H

#include "comm/bootstrap/bootstrap.h"

// "PartCCL" and the number of this format.
#define WIRE_MAGIC UINT64_C(0x5061727443434c01)

struct greeting {
  uint64_t magic;
  struct job_secret secret;
  uint32_t rank;
  uint32_t rank_count;
  uint32_t timeout_seconds;
  uint32_t in_root_process;
};

// Followed by all records, or by the cause of the failure.
struct answer_header {
  uint32_t result;  // ncclResult_t
  uint32_t bytes;
};

// Takes the same time wherever they differ.
static inline bool secrets_equal(const struct job_secret *left, const struct job_secret *right) {
  unsigned difference = 0;
  for (size_t i = 0; i < sizeof left->bytes; i++) difference |= left->bytes[i] ^ right->bytes[i];
  return difference == 0;
}

#endif
