// Giving a communicator's stage back to the device for a while, and what memory a rank holds.
#ifndef PARTCCL_COMM_SUSPENSION_H
#define PARTCCL_COMM_SUSPENSION_H

#include "comm/rounds.h"

extern const struct joint_steps suspending;
extern const struct joint_steps resuming;

ncclResult_t comm_memory_figure(struct ncclComm *comm, ncclCommMemStat_t figure, uint64_t *value);

#endif
