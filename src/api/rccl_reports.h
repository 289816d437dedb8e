// What RCCL exports for its own tests to look up by name. No public header declares these.
#ifndef PARTCCL_API_RCCL_REPORTS_H
#define PARTCCL_API_RCCL_REPORTS_H

#include "nccl.h"

// RCCL's numbers.
enum rccl_collective {
  RCCL_BROADCAST,
  RCCL_REDUCE,
  RCCL_ALL_GATHER,
  RCCL_REDUCE_SCATTER,
  RCCL_ALL_REDUCE
};

// How a call would run on buffers that are not registered.
ncclResult_t rcclGetAlgoInfo(ncclComm_t comm, int collective, uint64_t count, ncclDataType_t type,
                             int collNetSupport, int nvlsSupport, int numPipeOps, int *algorithm,
                             int *protocol, int *blocks);
// And on buffers in windows.
ncclResult_t rcclSymKGetInfo(ncclComm_t comm, int collective, uint64_t count, ncclDataType_t type,
                             ncclRedOp_t op, int *algorithm, int *protocol, int *blocks);
ncclResult_t rcclGetAlgoName(int algorithm, const char **name);
ncclResult_t rcclGetProtocolName(int protocol, const char **name);

#endif
