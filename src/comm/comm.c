#include "comm/comm.h"

#include <stdlib.h>
#include <unistd.h>

#include "coll/one_sided.h"
#include "comm/health.h"
#include "comm/scaled_sum.h"
#include "core/error.h"
#include "core/log.h"
#include "core/thread.h"
#include "topology/tenants.h"

static const uint64_t comm_magic = 0x4c434354524150;

enum { USER_POLL_MICROSECONDS = 100, ABORT_PATIENCE_MILLISECONDS = 500 };

ncclResult_t comm_create(int rank, int rank_count, struct ncclComm **comm) {
  *comm = malloc(sizeof **comm);
  if (!*comm) return FAIL_NO_MEMORY();
  **comm = (struct ncclComm){.magic = comm_magic,
                             .rank = rank,
                             .rank_count = rank_count,
                             .windows.mutex = PTHREAD_MUTEX_INITIALIZER};
  return ncclSuccess;
}

void comm_free(struct ncclComm *comm) {
  windows_free(comm);
  if (comm->is_tenant) tenants_leave(comm->seat->device);
  if (comm->seat) crew_leave(comm->seat);
  scaled_sums_free(comm);
  *(volatile uint64_t *)&comm->magic = 0;
  free(comm);
}

ncclResult_t comm_check_handle(const struct ncclComm *comm, const char *function) {
  if (!comm) return FAIL(ncclInvalidArgument, "%s: the communicator is NULL", function);
  if (comm->magic == comm_magic) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "%s: %p is not a communicator, or has been destroyed", function,
              (const void *)comm);
}

ncclResult_t comm_acquire(struct ncclComm *comm, const char *function) {
  TRY(comm_check_handle(comm, function));
  if (!comm->ready) {
    return FAIL(ncclInvalidUsage,
                "%s: the communicator's init has failed, or its group has not ended", function);
  }
  comm->users++;
  log_set_device(comm->ordinal);
  return ncclSuccess;
}

void comm_release(struct ncclComm *comm) {
  comm->users--;
}

ncclResult_t comm_check_usable(struct ncclComm *comm) {
  if (comm->finalized) return FAIL(ncclInvalidUsage, "the communicator has been finalized");
  if (comm->suspended) {
    return FAIL(ncclInvalidUsage, "the communicator is suspended. Call ncclCommResume first");
  }
  return health_of(comm);
}

ncclResult_t comm_finalize(struct ncclComm *comm) {
  comm->finalized = true;
  const ncclResult_t collectives = order_await_calls(&comm->seat->order);
  const ncclResult_t one_sided = one_sided_drain(comm->seat);
  return collectives != ncclSuccess ? collectives : one_sided;
}

static void depart(const struct ncclComm *comm, enum presence how) {
  board_mark_departure(&comm->seat->crew->transport.board, comm->rank, how);
  INFO(SUBSYS_INIT, "comm %p rank %d nranks %d - %s", (const void *)comm, comm->rank,
       comm->rank_count, how == RANK_ABORTED ? "Abort" : "Destroy");
}

static void await_users(const struct ncclComm *comm) {
  while (comm->users > 0) usleep(USER_POLL_MICROSECONDS);
}

static bool join_within(pthread_t thread, long milliseconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += milliseconds * 1000000;
  deadline.tv_sec += deadline.tv_nsec / 1000000000;
  deadline.tv_nsec %= 1000000000;
  return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

ncclResult_t comm_destroy(struct ncclComm *comm) {
  ncclResult_t result = ncclSuccess;
  if (comm->ready) {
    await_users(comm);
    result = comm_finalize(comm);
    depart(comm, RANK_DESTROYED);
    // Now also for graphs and the program's kernels.
    if (result == ncclSuccess) result = one_sided_drain(comm->seat);
  }
  comm_free(comm);
  return result;
}

static void *reap(void *comm) {
  await_users(comm);
  comm_finalize(comm);
  comm_free(comm);
  return NULL;
}

// The rank's calls may be queued behind other work, and freeing may wait for other communicators'
// kernels. So a thread does both, and is left to it if that takes long.
ncclResult_t comm_abort(struct ncclComm *comm) {
  if (!comm->ready) return comm_destroy(comm);
  depart(comm, RANK_ABORTED);
  pthread_t reaper;
  TRY(thread_start(&reaper, "reaper", reap, comm));
  if (!join_within(reaper, ABORT_PATIENCE_MILLISECONDS)) pthread_detach(reaper);
  return ncclSuccess;
}
