// The gate to one-sided calls, which NCCL counts as GIN: GPU-initiated networking.
#ifndef PARTCCL_COMM_GIN_H
#define PARTCCL_COMM_GIN_H

#include "comm/admission.h"

// NCCL's and RCCL's numbers.
enum gin_type { GIN_AUTOMATIC = -1, GIN_NONE = 0, GIN_PROXY = 2, GIN_SDMA = 7 };

struct gin_verdict {
  bool open;
  const char *reason;
};

// A pure function. Fails for a type that there is not, and if the ranks' settings differ.
ncclResult_t gin_decide(const struct rank_record *records, int count, struct gin_verdict *verdict);

#endif
