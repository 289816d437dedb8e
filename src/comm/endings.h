// Finalizing, revoking and destroying, which in a group come after its calls.
#ifndef PARTCCL_COMM_ENDINGS_H
#define PARTCCL_COMM_ENDINGS_H

#include "comm/comm.h"

struct ending;

// `end` waits for something of the communicator, which is held until it has returned. Only
// comm_destroy may free it.
ncclResult_t endings_append(struct ending **list, struct ncclComm *comm,
                            ncclResult_t (*end)(struct ncclComm *comm));
// Frees the list, and gives the first error. Those of non-blocking communicators are only started.
ncclResult_t endings_run(struct ending *list);

#endif
