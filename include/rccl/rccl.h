/* PartCCL's RCCL interface: that of nccl.h, with HIP streams. */
#ifndef RCCL_H_
#define RCCL_H_

#include "../nccl.h"

#define RCCL_BFLOAT16 1
#define RCCL_FLOAT8 1

#endif
