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

#endif
