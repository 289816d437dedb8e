// The collective calls that a group holds until its end.
#ifndef PARTCCL_COMM_CALLS_H
#define PARTCCL_COMM_CALLS_H

#include "coll/task.h"
#include "comm/comm.h"

struct calls {
  struct task *tasks;
  size_t task_count;
  size_t task_capacity;
};

// Starts the task at once if `calls` is NULL. Takes over the caller's use of the communicator, even
// on failure.
ncclResult_t calls_add_task(struct calls *calls, struct ncclComm *comm, struct task *task);
// Starts them, unless there is an `error`, and frees them.
ncclResult_t calls_run(const struct calls *calls, ncclResult_t error);

#endif
