// Creating and ending communicators.
#include "api/api.h"
#include "comm/bootstrap/bootstrap.h"
#include "core/log.h"

API(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * uniqueId)) {
  REQUIRE_POINTER(uniqueId);
  struct config config;
  config_load(&config);
  log_banner();
  return bootstrap_create_id(&config, uniqueId);
}

static ncclResult_t check_rank_count(int count) {
  if (count >= 1 && count <= MAX_RANKS) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "a communicator has from 1 to %d ranks, not %d", MAX_RANKS,
              count);
}

static ncclResult_t init_rank(const struct init_request *request) {
  if (!request->handle) return FAIL(ncclInvalidArgument, "the place for the communicator is NULL");
  *request->handle = NULL;
  TRY(check_rank_count(request->rank_count));
  if (request->rank < 0 || request->rank >= request->rank_count) {
    return FAIL(ncclInvalidArgument, "rank %d is not among %d ranks", request->rank,
                request->rank_count);
  }
  struct init *init = NULL;
  TRY(init_prepare(request, &init));
  return group_add_init(init);
}

API(ncclResult_t, ncclCommInitRankConfig,
    (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config)) {
  return group_note(
      init_rank(&(struct init_request){comm, commId, rank, nranks, CURRENT_DEVICE, config}));
}

API(ncclResult_t, ncclCommInitRank,
    (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank)) {
  return pncclCommInitRankConfig(comm, nranks, commId, rank, NULL);
}

static ncclResult_t init_all(ncclComm_t *comms, int count, const int *devices) {
  if (!comms) return FAIL(ncclInvalidArgument, "the array for the communicators is NULL");
  TRY(check_rank_count(count));
  for (int rank = 0; rank < count; rank++) comms[rank] = NULL;
  for (int rank = 0; devices && rank < count; rank++) {
    if (devices[rank] < 0) return FAIL(ncclInvalidArgument, "there is no device %d", devices[rank]);
  }
  ncclUniqueId id = {0};
  if (count > 1) TRY(pncclGetUniqueId(&id));
  for (int rank = 0; rank < count; rank++) {
    TRY(init_rank(&(struct init_request){&comms[rank], id, rank, count,
                                         devices ? devices[rank] : rank, NULL}));
  }
  return ncclSuccess;
}

API(ncclResult_t, ncclCommInitAll, (ncclComm_t * comms, int ndev, const int *devlist)) {
  group_start();
  const ncclResult_t prepared = group_note(init_all(comms, ndev, devlist));
  const ncclResult_t result = group_end();
  return prepared != ncclSuccess ? prepared : result;
}

static ncclResult_t finalize(struct ncclComm *comm) {
  TRY(comm_acquire(comm, "ncclCommFinalize"));
  const ncclResult_t result = comm_finalize(comm);
  comm_release(comm);
  return result;
}

API(ncclResult_t, ncclCommFinalize, (ncclComm_t comm)) {
  TRY(comm_check_handle(comm, API_NAME));
  return group_add_ending(comm, finalize);
}

API(ncclResult_t, ncclCommDestroy, (ncclComm_t comm)) {
  if (!comm) return ncclSuccess;
  TRY(comm_check_handle(comm, API_NAME));
  return group_add_ending(comm, comm_destroy);
}

API(ncclResult_t, ncclCommAbort, (ncclComm_t comm)) {
  if (!comm) return ncclSuccess;
  TRY(comm_check_handle(comm, API_NAME));
  return comm_abort(comm);
}

API(ncclResult_t, ncclGroupStart, (void)) {
  group_start();
  return ncclSuccess;
}

API(ncclResult_t, ncclGroupEnd, (void)) {
  return group_end();
}
