// A rank's put, signal or wait, from the API to its start.
#ifndef PARTCCL_COMM_ONE_SIDED_CALLS_H
#define PARTCCL_COMM_ONE_SIDED_CALLS_H

#include "coll/one_sided.h"
#include "comm/comm.h"

struct one_sided_call {
  struct one_sided_call *next;
  struct ncclComm *comm;
  struct queue queue;
  struct put put;              // its `to` is found at the start
  struct held_window *window;  // NULL without data
  size_t offset;
  int wait_count;  // 0 for a put or signal
  struct signal_wait waits[];
};

// Takes over the caller's use of the communicator, even on failure.
ncclResult_t one_sided_call_create(struct ncclComm *comm, int wait_count,
                                   struct one_sided_call **created);
// Both free the call.
ncclResult_t one_sided_call_start(struct one_sided_call *call);
void one_sided_call_discard(struct one_sided_call *call);

#endif
