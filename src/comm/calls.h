// The collectives and messages that a group holds until its end.
#ifndef PARTCCL_COMM_CALLS_H
#define PARTCCL_COMM_CALLS_H

#include "comm/postings.h"

enum { MAX_GROUP_OPERATIONS = 1 << 18 };

struct calls {
  int operations;  // one-sided ones too
  struct task *tasks;
  size_t task_count;
  size_t task_capacity;
  struct posting *postings;
  size_t posting_count;
  size_t posting_capacity;
};

// Counts one more operation, or refuses it.
ncclResult_t calls_admit(struct calls *calls);

// Kernels notice an abort only while they wait, so calls that a group has held since would run on
// buffers that were taken back.
ncclResult_t calls_check_not_aborted(const struct ncclComm *comm);

// These start the call at once if `calls` is NULL. They take over the caller's use of the
// communicator, even on failure.
ncclResult_t calls_add_task(struct calls *calls, struct ncclComm *comm, struct task *task);
ncclResult_t calls_add_posting(struct calls *calls, struct posting *posting);

// Starts them, collectives first, unless there is an `error`; and frees them.
ncclResult_t calls_run(const struct calls *calls, ncclResult_t error);
// Frees them instead, and returns about how many microseconds they would have taken.
float calls_simulate(struct calls *calls);

#endif
