// Registers windows, in one round.
#ifndef PARTCCL_COMM_WINDOW_REGISTRATION_H
#define PARTCCL_COMM_WINDOW_REGISTRATION_H

#include "comm/rounds.h"

// Takes over the caller's use of the communicator, even on failure. A `result` that is an error,
// whose cause is the thread's latest, becomes every rank's verdict.
ncclResult_t registrations_append(struct joint_work **list, struct ncclComm *comm, void *buffer,
                                  size_t bytes, ncclWindow_t *handle, ncclResult_t result);

#endif
