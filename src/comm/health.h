// Turns what the board says into a rank's error.
#ifndef PARTCCL_COMM_HEALTH_H
#define PARTCCL_COMM_HEALTH_H

#include "comm/comm.h"

// The cause becomes the last error. It is logged the first time, with the recent calls.
ncclResult_t health_of(struct ncclComm *comm);
// For a call whose submission has just given `result`. A failure that began after it had ended is
// not its own.
ncclResult_t health_after_call(struct ncclComm *comm, ncclResult_t result);
// To follow "rank N".
const char *health_describe_fate(enum presence presence);

#endif
