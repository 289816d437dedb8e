/* PartCCL's RCCL interface: that of nccl.h, with HIP streams. */
#ifndef RCCL_H_
#define RCCL_H_

#include "../nccl.h"
#include "extras.h"

#define RCCL_BFLOAT16 1
#define RCCL_FLOAT8 1
#define RCCL_GATHER_SCATTER 1
#define RCCL_ALLTOALLV 1
#define RCCL_ALLREDUCE_WITH_BIAS 1

#ifdef __cplusplus
#define NCCL_COMM_DUMP
extern "C++" {
#include <string>
#include <unordered_map>
/* Logs the rank's state as a warning. Like RCCL's, it leaves `map` alone. */
ncclResult_t ncclCommDump(ncclComm_t comm, std::unordered_map<std::string, std::string> &map);
}
#endif

#endif
