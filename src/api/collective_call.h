// Checks a collective's arguments, and hands it on.
#ifndef PARTCCL_API_COLLECTIVE_CALL_H
#define PARTCCL_API_COLLECTIVE_CALL_H

#include "api/api.h"

struct collective_call {
  const char *function;
  enum collective collective;
  const void *send;
  void *recv;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  int root;
  ncclComm_t comm;
  void *stream;
  const ncclCollConfig_t *config;
  const void *bias;
};

ncclResult_t collective_call_start(const struct collective_call *call);

// For `slices` times `count` elements.
ncclResult_t check_call_size(size_t count, int slices, ncclDataType_t type);

#endif
