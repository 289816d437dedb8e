#include "comm/scaled_sum.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/thread.h"

ncclResult_t scaled_sum_create(struct ncclComm *comm, struct scaled_sum *sum) {
  enum { FIRST_HANDLE = 256 };
  static unsigned made;
  struct scaled_sum *entry = malloc(sizeof *entry);
  if (!entry) return FAIL_NO_MEMORY();
  process_lock();
  sum->handle = (ncclRedOp_t)(FIRST_HANDLE + (made++ % (INT_MAX - FIRST_HANDLE)));
  sum->next = comm->scaled_sums;
  *entry = *sum;
  comm->scaled_sums = entry;
  process_unlock();
  return ncclSuccess;
}

static ncclResult_t look_up(struct ncclComm *comm, ncclRedOp_t handle, struct scaled_sum *sum,
                            bool remove) {
  process_lock();
  struct scaled_sum **link = &comm->scaled_sums;
  while (*link && (*link)->handle != handle) link = &(*link)->next;
  struct scaled_sum *entry = *link;
  if (entry) *sum = *entry;
  if (entry && remove) *link = entry->next;
  process_unlock();
  if (!entry) {
    return FAIL(ncclInvalidArgument,
                "operator %d is not one that ncclRedOpCreatePreMulSum made for this communicator, "
                "or has been destroyed",
                (int)handle);
  }
  if (remove) free(entry);
  return ncclSuccess;
}

ncclResult_t scaled_sum_find(struct ncclComm *comm, ncclRedOp_t handle, struct scaled_sum *sum) {
  return look_up(comm, handle, sum, false);
}

ncclResult_t scaled_sum_destroy(struct ncclComm *comm, ncclRedOp_t handle) {
  struct scaled_sum removed;
  return look_up(comm, handle, &removed, true);
}

void scaled_sums_free(struct ncclComm *comm) {
  while (comm->scaled_sums) scaled_sum_destroy(comm, comm->scaled_sums->handle);
}
