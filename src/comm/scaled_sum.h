// The operators made by ncclRedOpCreatePreMulSum.
#ifndef PARTCCL_COMM_SCALED_SUM_H
#define PARTCCL_COMM_SCALED_SUM_H

#include "comm/comm.h"

struct scaled_sum {
  struct scaled_sum *next;
  ncclRedOp_t handle;
  ncclDataType_t type;
  uint64_t scalar;  // its bits, or its address
  bool scalar_is_address;
};

// Gives the operator a handle that no other communicator knows.
ncclResult_t scaled_sum_create(struct ncclComm *comm, struct scaled_sum *sum);
ncclResult_t scaled_sum_find(struct ncclComm *comm, ncclRedOp_t handle, struct scaled_sum *sum);
ncclResult_t scaled_sum_destroy(struct ncclComm *comm, ncclRedOp_t handle);
void scaled_sums_free(struct ncclComm *comm);

#endif
