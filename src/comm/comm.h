// One rank of a communicator, and the end of its life.
#ifndef PARTCCL_COMM_COMM_H
#define PARTCCL_COMM_COMM_H

#include "coll/crew.h"
#include "comm/windows.h"

struct ncclComm {
  uint64_t magic;
  int rank;
  int rank_count;
  int ordinal;
  struct seat *seat;
  bool registers_buffers;
  bool is_tenant;
  atomic_bool ready;  // init has succeeded
  atomic_bool finalized;
  atomic_bool suspended;
  atomic_bool fault_reported;
  // API calls and queued tasks. An abort from another thread frees nothing until they are gone.
  atomic_int users;
  struct scaled_sum *scaled_sums;
  struct held_windows windows;
};

ncclResult_t comm_create(int rank, int rank_count, struct ncclComm **comm);
void comm_free(struct ncclComm *comm);

// Refuses NULL, and what does not look like a communicator.
ncclResult_t comm_check_handle(const struct ncclComm *comm, const char *function);
// Also refuses one whose init has not ended. On success, comm_release must follow.
ncclResult_t comm_acquire(struct ncclComm *comm, const char *function);
void comm_release(struct ncclComm *comm);
// Refuses one that has been finalized, or has failed.
ncclResult_t comm_check_usable(struct ncclComm *comm);

ncclResult_t comm_finalize(struct ncclComm *comm);
ncclResult_t comm_destroy(struct ncclComm *comm);
ncclResult_t comm_abort(struct ncclComm *comm);

#endif
