// NCCL's teams of ranks. All ranks are on one host and map each other's windows, so they make one
// load-store team. There is no compute fabric, so each is alone in its fabric teams.
#include "api/api.h"

// These functions have no result code. A team of no ranks says that they failed.
static const ncclTeam_t no_team = {0};

static ncclTeam_t all_ranks(ncclComm_t comm, const char *function) {
  if (comm_check_handle(comm, function) != ncclSuccess) return no_team;
  return (ncclTeam_t){.nRanks = comm->rank_count, .rank = comm->rank, .stride = 1};
}

static ncclTeam_t caller_alone(ncclComm_t comm, const char *function) {
  if (comm_check_handle(comm, function) != ncclSuccess) return no_team;
  return (ncclTeam_t){.nRanks = 1, .rank = 0, .stride = 1};
}

static int among_all_ranks(ncclComm_t comm, ncclTeam_t team, int rank, const char *function) {
  if (comm_check_handle(comm, function) != ncclSuccess) return -1;
  const int64_t found = comm->rank + (((int64_t)rank - team.rank) * team.stride);
  if (rank >= 0 && rank < team.nRanks && found >= 0 && found < comm->rank_count) return (int)found;
  (void)FAIL(ncclInvalidArgument, "%s: the team has no rank %d in this communicator", function,
             rank);
  return -1;
}

API(ncclTeam_t, ncclTeamWorld, (ncclComm_t comm)) {
  return all_ranks(comm, API_NAME);
}

API(ncclTeam_t, ncclTeamLsa, (ncclComm_t comm)) {
  return all_ranks(comm, API_NAME);
}

API(ncclTeam_t, ncclTeamRail, (ncclComm_t comm)) {
  ncclTeam_t rail = caller_alone(comm, API_NAME);
  if (rail.nRanks > 0) rail.stride = comm->rank_count;
  return rail;
}

API(ncclTeam_t, ncclTeamCft, (ncclComm_t comm, ncclCftTeamMode_t mode)) {
  if ((unsigned)mode <= NCCL_CFT_TEAM_HIER_LSA) return caller_alone(comm, API_NAME);
  (void)FAIL(ncclInvalidArgument, "%s: %d is not a mode", API_NAME, (int)mode);
  return no_team;
}

API(ncclTeam_t, ncclTeamCftMultimem, (ncclComm_t comm)) {
  return caller_alone(comm, API_NAME);
}

API(int, ncclTeamRankToWorld, (ncclComm_t comm, ncclTeam_t team, int rank)) {
  return among_all_ranks(comm, team, rank, API_NAME);
}

API(int, ncclTeamRankToLsa, (ncclComm_t comm, ncclTeam_t team, int rank)) {
  return among_all_ranks(comm, team, rank, API_NAME);
}

API(int, ncclLLA2ACalcSlots, (int maxElts, int maxEltSize)) {
  const int64_t slot_bytes = 8;
  return (int)(maxElts * ((maxEltSize + slot_bytes - 1) / slot_bytes));
}
