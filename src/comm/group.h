// A thread's group. Outside one, work starts at once; inside, at the outermost end.
#ifndef PARTCCL_COMM_GROUP_H
#define PARTCCL_COMM_GROUP_H

#include "comm/calls.h"
#include "comm/init.h"
#include "comm/one_sided_calls.h"
#include "comm/rounds.h"

void group_start(void);
// ncclInProgress if it has left inits or endings to run in the background.
ncclResult_t group_end(void);
// For a function that opened a group for its own work: notes that work's result, and ends the
// group.
ncclResult_t group_end_after(ncclResult_t result);
// Ends a group. The outermost end starts none of its operations, but estimates their time.
ncclResult_t group_simulate(float *microseconds);
// Returns `result`. If that is an error, an open group will start nothing and fail with it.
ncclResult_t group_note(ncclResult_t result);

// Takes over the init.
ncclResult_t group_add_init(struct init *init);
// Those of the open group, or NULL.
struct calls *group_calls(void);
// Takes over the caller's use of the communicator, even on failure. A `result` that is an error is
// passed on to the other ranks.
ncclResult_t group_add_registration(struct ncclComm *comm, void *buffer, size_t bytes,
                                    ncclWindow_t *handle, ncclResult_t result);
// Takes over the call.
ncclResult_t group_add_one_sided(struct one_sided_call *call);
// For work that comes after the group's calls. Takes over the caller's use of the communicator.
ncclResult_t group_add_closing_work(struct ncclComm *comm, const struct joint_steps *steps);
// As endings_append. It runs even if the group fails.
ncclResult_t group_add_ending(struct ncclComm *comm, ncclResult_t (*end)(struct ncclComm *comm));

#endif
