// In the first round the ranks only meet. So nothing is released while a peer's call may need it,
// and nothing is allocated for a rank that still uses the room.
#include "comm/suspension.h"

enum { MEETING_ROUND, MEMORY_ROUND, ROUNDS };

static struct mapped_transport *transport_of(const struct ncclComm *comm) {
  return &comm->seat->crew->transport;
}

static ncclResult_t admit_suspending(const struct joint_work *work) {
  if (!work->comm->suspended) return ncclSuccess;
  return FAIL(ncclInvalidUsage, "the communicator is suspended already");
}

// From the release on it is suspended, whatever the verdict.
static ncclResult_t prepare_suspending(struct joint_work *work, uint64_t number) {
  struct ncclComm *comm = work->comm;
  if (work->round == MEETING_ROUND) {
    TRY(comm_check_usable(comm));
    return order_await_calls(&comm->seat->order);
  }
  comm->suspended = true;
  stage_release(transport_of(comm), number);
  return ncclSuccess;
}

const struct joint_steps suspending = {"suspending", ROUNDS, admit_suspending, prepare_suspending,
                                       NULL};

static ncclResult_t admit_resuming(const struct joint_work *work) {
  if (work->comm->suspended) return ncclSuccess;
  return FAIL(ncclInvalidUsage, "the communicator is not suspended");
}

// Graphs that were captured earlier do not ask for the stage again.
static ncclResult_t prepare_resuming(struct joint_work *work, uint64_t number) {
  (void)number;
  return work->round == MEMORY_ROUND ? stage_restore(transport_of(work->comm)) : ncclSuccess;
}

static void conclude_resuming(struct joint_work *work, ncclResult_t verdict) {
  struct ncclComm *comm = work->comm;
  struct mapped_transport *transport = transport_of(comm);
  if (verdict == ncclSuccess) {
    comm->suspended = false;
  } else if (work->round == MEMORY_ROUND && work->has_failed_everywhere) {
    stage_release(transport, gather_next_round(&transport->gather, comm->rank));
  }
}

const struct joint_steps resuming = {"resuming", ROUNDS, admit_resuming, prepare_resuming,
                                     conclude_resuming};

static uint64_t lasting_bytes(struct ncclComm *comm) {
  pthread_mutex_lock(&comm->windows.mutex);
  const size_t tables = window_tables_bytes(comm->windows.tables);
  pthread_mutex_unlock(&comm->windows.mutex);
  return tables + heaps_bytes_of(&transport_of(comm)->heaps, comm->rank);
}

ncclResult_t comm_memory_figure(struct ncclComm *comm, ncclCommMemStat_t figure, uint64_t *value) {
  const uint64_t suspendable = stage_bytes_of(transport_of(comm), comm->rank);
  switch (figure) {
    case ncclStatGpuMemSuspend:
      *value = suspendable;
      return ncclSuccess;
    case ncclStatGpuMemSuspended:
      *value = comm->suspended;
      return ncclSuccess;
    case ncclStatGpuMemPersist:
      *value = lasting_bytes(comm);
      return ncclSuccess;
    case ncclStatGpuMemTotal:
      *value = lasting_bytes(comm) + suspendable;
      return ncclSuccess;
  }
  return FAIL(ncclInvalidArgument, "%d is not an ncclCommMemStat_t", (int)figure);
}
