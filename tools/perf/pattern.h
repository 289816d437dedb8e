// Test data. Inputs are integers so small that no partial result rounds or overflows, so the result
// is the same in any order of reduction, and one check suits every library.
//
// The data repeats, which lets copies fill a large buffer and memcmp check it. The period is prime,
// so that a misplaced block does not land on its own values.
#ifndef PARTCCL_TOOLS_PERF_PATTERN_H
#define PARTCCL_TOOLS_PERF_PATTERN_H

#include "elements.h"

enum {
  PATTERN_PERIOD = 16381,  // elements
  // Two periods, so that a whole one follows any starting point.
  PATTERN_BYTES = 2 * PATTERN_PERIOD * MAX_ELEMENT_BYTES
};

struct pattern {
  ncclDataType_t type;
  enum reduction reduction;
  int rank_count;
  int contributors;   // ranks whose value at a position is not the operator's identity
  int64_t magnitude;  // of the largest input
  bool has_negatives;
  unsigned tolerance;  // in units of the last place; 0 but for averages that must round
};

struct pattern pattern_make(ncclDataType_t type, enum reduction reduction, int rank_count);

// These fill PATTERN_BYTES at most.
void pattern_write_input(const struct pattern *pattern, int rank, unsigned char *elements);
void pattern_write_result(const struct pattern *pattern, unsigned char *elements);

// A rank's factor in REDUCE_MULSUM.
int pattern_scalar(int rank);

size_t pattern_count_wrong(const struct pattern *pattern, const unsigned char *actual,
                           const unsigned char *expected, size_t count);

#endif
