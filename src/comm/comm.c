#include "comm/comm.h"

#include <stdlib.h>
#include <unistd.h>

#include "coll/one_sided.h"
#include "comm/health.h"
#include "comm/scaled_sum.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/fork.h"
#include "core/log.h"
#include "core/thread.h"
#include "topology/tenants.h"

static const uint64_t comm_magic = 0x4c434354524150;

enum { USER_POLL_MICROSECONDS = 100, ABORT_PATIENCE_MILLISECONDS = 500 };

ncclResult_t comm_create(const struct config *config, struct ncclComm **comm) {
  *comm = malloc(sizeof **comm);
  if (!*comm) return FAIL_NO_MEMORY();
  **comm = (struct ncclComm){.magic = comm_magic,
                             .generation = fork_generation,
                             .config = *config,
                             .registers_buffers = config->local_register,
                             .windows.mutex = PTHREAD_MUTEX_INITIALIZER};
  return ncclSuccess;
}

static void leave_seat(struct ncclComm *comm) {
  if (!comm->seat) return;
  if (comm->is_tenant) tenants_leave(comm->seat->device);
  crew_leave(comm->seat);
  comm->seat = NULL;
}

void comm_conclude_init(struct ncclComm *comm, ncclResult_t result) {
  if (result == ncclSuccess) {
    watch_start(comm->seat, &comm->config, comm->hash);
    comm->ready = true;
  } else {
    leave_seat(comm);
    comm->background_error = result;
  }
}

static void comm_free(struct ncclComm *comm) {
  windows_free(comm);
  leave_seat(comm);
  scaled_sums_free(comm);
  family_free(&comm->family);
  *(volatile uint64_t *)&comm->magic = 0;
  free(comm);
}

bool comm_is_inherited(const struct ncclComm *comm) {
  return comm && comm->magic == comm_magic && comm->generation != fork_generation;
}

ncclResult_t comm_check_handle(const struct ncclComm *comm, const char *function) {
  if (!comm) return FAIL(ncclInvalidArgument, "%s: the communicator is NULL", function);
  if (comm->magic == comm_magic && comm->generation == fork_generation) return ncclSuccess;
  if (comm_is_inherited(comm)) {
    return FAIL(ncclInvalidUsage,
                "%s: the communicator belongs to the process that forked this one", function);
  }
  return FAIL(ncclInvalidArgument, "%s: %p is not a communicator, or has been destroyed", function,
              (const void *)comm);
}

ncclResult_t comm_check_settled(const struct ncclComm *comm, const char *function) {
  if (comm->pending == 0) return ncclSuccess;
  return FAIL(ncclInvalidArgument,
              "%s: the communicator's previous operation is still in progress. Poll "
              "ncclCommGetAsyncError until it gives something else than ncclInProgress",
              function);
}

ncclResult_t comm_check_ready(const struct ncclComm *comm, const char *function) {
  TRY(comm_check_handle(comm, function));
  if (comm->ready) return ncclSuccess;
  TRY(comm_check_settled(comm, function));
  const ncclResult_t error = comm->background_error;
  if (error != ncclSuccess) return FAIL(error, "%s: the communicator's init has failed", function);
  return FAIL(ncclInvalidUsage, "%s: the group of the communicator's init has not ended", function);
}

ncclResult_t comm_acquire(struct ncclComm *comm, const char *function) {
  TRY(comm_check_ready(comm, function));
  comm->users++;
  log_set_device(comm->ordinal);
  return ncclSuccess;
}

void comm_release(struct ncclComm *comm) {
  comm->users--;
}

ncclResult_t comm_check_usable(struct ncclComm *comm) {
  TRY(comm_check_settled(comm, "no call can be made"));
  if (comm->halted) {
    return FAIL(ncclInvalidUsage,
                "the communicator has been revoked, or shrunk with NCCL_SHRINK_ABORT");
  }
  if (comm->finalized) return FAIL(ncclInvalidUsage, "the communicator has been finalized");
  if (comm->suspended) {
    return FAIL(ncclInvalidUsage, "the communicator is suspended. Call ncclCommResume first");
  }
  return health_of(comm);
}

void comm_hold(struct ncclComm *comm) {
  comm->holders++;
  if (comm->ready) comm->background_error = ncclSuccess;
}

void comm_let_go(struct ncclComm *comm) {
  comm->holders--;
}

void comm_begin_pending(struct ncclComm *comm) {
  comm->pending++;
}

void comm_end_pending(struct ncclComm *comm, ncclResult_t result) {
  if (result != ncclSuccess) comm->background_error = result;
  comm->pending--;
}

// That a halted rank's calls gave up is what was asked for.
static ncclResult_t read_state(struct ncclComm *comm) {
  if (comm->pending > 0) return ncclInProgress;
  TRY(comm->background_error);
  if (!comm->ready) return ncclInProgress;
  log_set_device(comm->ordinal);
  if (comm->halted) return ncclSuccess;
  watch_check_device(comm->seat);
  return health_of(comm);
}

// Not as a user, as a thread that polls would keep comm_await_silence waiting.
ncclResult_t comm_state(struct ncclComm *comm) {
  comm->holders++;
  const ncclResult_t state = read_state(comm);
  comm->holders--;
  return state;
}

static void await_zero(const atomic_int *count) {
  while (*count > 0) usleep(USER_POLL_MICROSECONDS);
}

void comm_halt(struct ncclComm *comm) {
  comm->halted = true;
  comm->interruptions++;
  board_mark_departure(&comm->seat->crew->transport.board, comm->rank, RANK_REVOKED);
}

ncclResult_t comm_await_silence(struct ncclComm *comm) {
  await_zero(&comm->users);
  const ncclResult_t collectives = order_await_calls(&comm->seat->order);
  const ncclResult_t one_sided = one_sided_drain(comm->seat);
  return collectives != ncclSuccess ? collectives : one_sided;
}

static void depart(const struct ncclComm *comm, enum presence how) {
  board_mark_departure(&comm->seat->crew->transport.board, comm->rank, how);
  INFO(SUBSYS_INIT, "comm %p rank %d nranks %d - %s", (const void *)comm, comm->rank,
       comm->rank_count, how == RANK_ABORTED ? "Abort" : "Destroy");
}

static bool join_within(pthread_t thread, long milliseconds) {
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += milliseconds * 1000000;
  deadline.tv_sec += deadline.tv_nsec / 1000000000;
  deadline.tv_nsec %= 1000000000;
  return pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

bool comm_claim_end(struct ncclComm *comm) {
  return !atomic_exchange(&comm->is_ending, true);
}

ncclResult_t comm_destroy(struct ncclComm *comm) {
  ncclResult_t result = ncclSuccess;
  await_zero(&comm->holders);
  if (comm->ready) {
    comm->finalized = true;
    result = comm_await_silence(comm);
    depart(comm, RANK_DESTROYED);
    // Now also for graphs and the program's kernels.
    if (result == ncclSuccess) result = one_sided_drain(comm->seat);
  }
  comm_free(comm);
  return result;
}

static void *reap(void *argument) {
  struct ncclComm *comm = argument;
  if (comm->ready) windows_take_back(comm);
  await_zero(&comm->holders);
  if (comm->ready) {
    // Its init may have succeeded only just now.
    board_mark_departure(&comm->seat->crew->transport.board, comm->rank, RANK_ABORTED);
    comm->finalized = true;
    comm_await_silence(comm);
  }
  comm_free(comm);
  return NULL;
}

// Its user may be this very thread's open group.
static ncclResult_t reap_without_thread(struct ncclComm *comm, ncclResult_t shortage) {
  const int64_t deadline = clock_microseconds() + (ABORT_PATIENCE_MILLISECONDS * INT64_C(1000));
  while (comm->users > 0 && clock_microseconds() < deadline) usleep(USER_POLL_MICROSECONDS);
  if (comm->users > 0)
    return FAIL(shortage, "the aborted communicator is in use, and no thread can free it later");
  reap(comm);
  return ncclSuccess;
}

// The rank's calls may be queued behind other work, and freeing may wait for other communicators'
// kernels. So a thread does both, and is left to it if that takes long.
ncclResult_t comm_abort(struct ncclComm *comm) {
  const bool frees = comm_claim_end(comm);
  comm->interruptions++;
  if (comm->ready) depart(comm, RANK_ABORTED);
  if (!frees) return ncclSuccess;
  pthread_t reaper;
  const ncclResult_t result = thread_start(&reaper, "reaper", reap, comm);
  if (result != ncclSuccess) return reap_without_thread(comm, result);
  if (!join_within(reaper, ABORT_PATIENCE_MILLISECONDS)) pthread_detach(reaper);
  return ncclSuccess;
}
