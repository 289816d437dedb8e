// Registers windows. The ranks exchange one record each, from which all get the same verdict.
#ifndef PARTCCL_COMM_WINDOW_REGISTRATION_H
#define PARTCCL_COMM_WINDOW_REGISTRATION_H

#include "comm/comm.h"

struct registration;

// Takes over the caller's use of the communicator, even on failure. A `result` that is an error,
// whose cause is the thread's latest, becomes every rank's verdict.
ncclResult_t registrations_append(struct registration **list, struct ncclComm *comm, void *buffer,
                                  size_t bytes, ncclWindow_t *handle, ncclResult_t result);
// Waits for the peers, in no order among communicators, and frees the list. Gives the first error.
// If `error` is one, the registrations fail with it on all ranks.
ncclResult_t registrations_run(struct registration *list, ncclResult_t error);

#endif
