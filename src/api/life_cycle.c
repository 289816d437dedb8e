// Creating and ending communicators.
#include <string.h>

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

static ncclResult_t check_rank(int rank, int count) {
  if (rank >= 0 && rank < count) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "rank %d is not among %d ranks", rank, count);
}

static ncclResult_t check_place(const ncclComm_t *handle) {
  return handle ? ncclSuccess : FAIL(ncclInvalidArgument, "the place for the communicator is NULL");
}

static ncclResult_t init_rank(const struct init_request *request) {
  TRY(check_place(request->handle));
  *request->handle = NULL;
  TRY(check_rank_count(request->berth.rank_count));
  TRY(check_rank(request->berth.rank, request->berth.rank_count));
  struct init *init = NULL;
  TRY(init_prepare(request, &init));
  return group_add_init(init);
}

API(ncclResult_t, ncclCommInitRankConfig,
    (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t *config)) {
  return group_note(init_rank(
      &(struct init_request){comm, config, {commId, rank, nranks}, .ordinal = CURRENT_DEVICE}));
}

// One root serves a host's ranks, so the other ids' are ended.
API(ncclResult_t, ncclCommInitRankScalable,
    (ncclComm_t * newcomm, int nranks, int myrank, int nId, ncclUniqueId *commIds,
     ncclConfig_t *config)) {
  if (newcomm) *newcomm = NULL;
  if (!commIds || nId < 1 || nId > nranks) {
    return group_note(FAIL(ncclInvalidArgument, "%s: %d ranks take from 1 to %d ids, not %d",
                           API_NAME, nranks, nranks, commIds ? nId : 0));
  }
  for (int i = 1; i < nId; i++) {
    if (memcmp(&commIds[i], &commIds[0], sizeof *commIds) != 0) bootstrap_discard(&commIds[i]);
  }
  return pncclCommInitRankConfig(newcomm, nranks, commIds[0], myrank, config);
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
    TRY(init_rank(&(struct init_request){
        &comms[rank], NULL, {id, rank, count}, devices ? devices[rank] : rank, true}));
  }
  return ncclSuccess;
}

API(ncclResult_t, ncclCommInitAll, (ncclComm_t * comms, int ndev, const int *devlist)) {
  group_start();
  return group_end_after(init_all(comms, ndev, devlist));
}

static ncclResult_t check_parent(const struct ncclComm *parent, const char *function) {
  TRY(comm_check_ready(parent, function));
  return comm_check_settled(parent, function);
}

// From here on the other ranks can be told, so even a refused call takes part.
static ncclResult_t descend(const struct assembly *assembly, ncclResult_t refusal,
                            ncclComm_t *handle, const ncclConfig_t *config) {
  if (refusal == ncclSuccess) refusal = check_place(handle);
  struct init *init = NULL;
  TRY(init_prepare_child(assembly, refusal, handle, config, &init));
  return group_add_init(init);
}

API(ncclResult_t, ncclCommSplit,
    (ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config)) {
  if (newcomm) *newcomm = NULL;
  TRY(group_note(check_parent(comm, API_NAME)));
  const struct assembly assembly = {comm, .motion = {MOTION_SPLIT, .color = color, .key = key}};
  return group_note(descend(&assembly, ncclSuccess, newcomm, config));
}

static ncclResult_t exclude(struct assembly *assembly, const int *ranks, int count) {
  const struct ncclComm *parent = assembly->parent;
  if (!ranks || count < 1) return FAIL(ncclInvalidArgument, "ncclCommShrink: no rank is excluded");
  for (int i = 0; i < count; i++) {
    TRY(check_rank(ranks[i], parent->rank_count));
    assembly->stays_away[ranks[i]] = true;
  }
  if (!assembly->stays_away[parent->rank]) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "ncclCommShrink: rank %d is excluded, and so must not call",
              parent->rank);
}

static ncclResult_t shrink(struct ncclComm *parent, const int *ranks, int count, ncclComm_t *handle,
                           const ncclConfig_t *config, int flags) {
  const bool halts = flags == NCCL_SHRINK_ABORT;
  TRY(comm_check_ready(parent, "ncclCommShrink"));
  if (!halts) TRY(comm_check_settled(parent, "ncclCommShrink"));
  struct assembly assembly = {parent, .motion.kind = MOTION_SHRINK};
  TRY(exclude(&assembly, ranks, count));
  ncclResult_t refusal = check_place(handle);
  if (!halts && flags != NCCL_SHRINK_DEFAULT)
    refusal = FAIL(ncclInvalidArgument, "ncclCommShrink: %d is not one of its flags", flags);
  if (halts && refusal == ncclSuccess) {
    comm_halt(parent);
    refusal = group_add_ending(parent, comm_await_silence);
  }
  return descend(&assembly, refusal, handle, config);
}

API(ncclResult_t, ncclCommShrink,
    (ncclComm_t comm, int *excludeRanksList, int excludeRanksCount, ncclComm_t *newcomm,
     ncclConfig_t *config, int shrinkFlags)) {
  if (newcomm) *newcomm = NULL;
  group_start();
  return group_end_after(
      shrink(comm, excludeRanksList, excludeRanksCount, newcomm, config, shrinkFlags));
}

API(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId *uniqueId)) {
  REQUIRE_POINTER(uniqueId);
  TRY(check_parent(comm, API_NAME));
  return family_invite(&comm->family, &comm->config, comm->rank, uniqueId);
}

static ncclResult_t check_growth(const struct ncclComm *parent, int rank_count, int rank) {
  TRY(check_rank_count(rank_count));
  if (rank_count <= parent->rank_count) {
    return FAIL(ncclInvalidArgument, "ncclCommGrow: %d ranks are no more than the present %d",
                rank_count, parent->rank_count);
  }
  if (rank == -1) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "ncclCommGrow: a member keeps its rank, and passes -1, not %d",
              rank);
}

API(ncclResult_t, ncclCommGrow,
    (ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank, ncclComm_t *newcomm,
     ncclConfig_t *config)) {
  if (newcomm) *newcomm = NULL;
  if (!comm) {
    if (uniqueId) return pncclCommInitRankConfig(newcomm, nRanks, *uniqueId, rank, config);
    return group_note(FAIL(ncclInvalidArgument, "ncclCommGrow: a new rank needs the unique id"));
  }
  TRY(group_note(check_parent(comm, API_NAME)));
  const ncclResult_t refusal = check_growth(comm, nRanks, rank);
  struct assembly assembly = {comm, .motion = {MOTION_GROW, .grown_rank_count = nRanks}};
  // A refused call leaves the id good for the next try, and the newcomers waiting for that.
  if (refusal == ncclSuccess) {
    assembly.motion.has_invitation =
        family_take_invitation(&comm->family, uniqueId, &assembly.motion.invitation);
  }
  return group_note(descend(&assembly, refusal, newcomm, config));
}

static ncclResult_t check_not_revoked(const struct ncclComm *comm, const char *function) {
  TRY(comm_check_ready(comm, function));
  if (!comm->revoked) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "%s: the communicator has been revoked", function);
}

static ncclResult_t finalize(struct ncclComm *comm) {
  comm->finalized = true;
  return comm_await_silence(comm);
}

API(ncclResult_t, ncclCommFinalize, (ncclComm_t comm)) {
  if (!comm || comm_is_inherited(comm)) return ncclSuccess;
  TRY(check_not_revoked(comm, API_NAME));
  TRY(comm_check_settled(comm, API_NAME));
  return group_add_ending(comm, finalize);
}

API(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int revokeFlags)) {
  if (!comm) return ncclSuccess;
  TRY(check_not_revoked(comm, API_NAME));
  if (revokeFlags != NCCL_REVOKE_DEFAULT)
    return FAIL(ncclInvalidArgument, "%s: %d is not one of its flags", API_NAME, revokeFlags);
  if (comm->finalized)
    return FAIL(ncclInvalidArgument, "%s: the communicator has been finalized", API_NAME);
  comm->revoked = true;
  comm_halt(comm);
  return group_add_ending(comm, comm_await_silence);
}

API(ncclResult_t, ncclCommDestroy, (ncclComm_t comm)) {
  if (!comm || comm_is_inherited(comm)) return ncclSuccess;
  TRY(comm_check_handle(comm, API_NAME));
  TRY(comm_check_settled(comm, API_NAME));
  if (comm_claim_end(comm)) return group_add_ending(comm, comm_destroy);
  return FAIL(ncclInvalidArgument, "%s: the communicator has been destroyed", API_NAME);
}

API(ncclResult_t, ncclCommAbort, (ncclComm_t comm)) {
  if (!comm || comm_is_inherited(comm)) return ncclSuccess;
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
