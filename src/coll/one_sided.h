// Starts puts, signals and waits. They take no part in the order of a rank's collectives.
#ifndef PARTCCL_COLL_ONE_SIDED_H
#define PARTCCL_COLL_ONE_SIDED_H

#include "coll/crew.h"
#include "partccl/port.h"

struct put {
  int peer;
  int signal;  // below PARTCCL_SIGNALS
  void *to;    // the peer's memory, at this process's address for it
  const void *from;
  size_t bytes;  // 0 for a signal alone
};

// ncclInvalidUsage, with the gate's reason, unless the communicator has one-sided calls.
// A lone rank gets its heap here.
ncclResult_t one_sided_check(struct seat *seat);
// Later work in the stream may reuse `from`.
ncclResult_t one_sided_put(struct seat *seat, const struct queue *queue, const struct put *put);
// Takes any number of waits.
ncclResult_t one_sided_await(struct seat *seat, const struct queue *queue,
                             const struct signal_wait *waits, int count);
// The rank's port, in device memory, for the user's kernels. From now on its helper keeps watch.
partcclPort_t *one_sided_open_port(struct seat *seat);
// No put reaches the rank's windows afterwards. It must have left, or the communicator failed.
ncclResult_t one_sided_shut_out(const struct seat *seat);
// Waits for the rank's direct calls. Once the rank has left, also for graphs and the user's
// kernels.
ncclResult_t one_sided_drain(struct seat *seat);

#endif
