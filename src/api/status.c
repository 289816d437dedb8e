// The version, errors, and what a communicator can be asked.
#include <string.h>

#include "api/api.h"

API(ncclResult_t, ncclGetVersion, (int *version)) {
  REQUIRE_POINTER(version);
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

API(const char *, ncclGetErrorString, (ncclResult_t result)) {
  static const char *const texts[ncclNumResults] = {
      [ncclSuccess] = "no error",
      [ncclUnhandledCudaError] = "a call to the GPU's runtime failed (see ncclGetLastError)",
      [ncclSystemError] = "a system call failed (see ncclGetLastError)",
      [ncclInternalError] = "internal error (see ncclGetLastError)",
      [ncclInvalidArgument] = "invalid argument (see ncclGetLastError)",
      [ncclInvalidUsage] = "invalid usage (see ncclGetLastError)",
      [ncclRemoteError] = "another rank has failed or left (see ncclGetLastError)",
      [ncclInProgress] = "operation in progress",
      [ncclTimeout] = "timeout (see ncclGetLastError)"};
  return (unsigned)result < ncclNumResults ? texts[result] : "unknown result code";
}

API(const char *, ncclGetLastError, (ncclComm_t comm)) {
  (void)comm;
  return error_text_of_process();
}

API(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *asyncError)) {
  REQUIRE_POINTER(asyncError);
  TRY(comm_check_handle(comm, API_NAME));
  *asyncError = comm_state(comm);
  return ncclSuccess;
}

// An init's own group may ask, if the init was told the answers.
static ncclResult_t check_askable(const struct ncclComm *comm, const char *function) {
  TRY(comm_check_handle(comm, function));
  TRY(comm_check_settled(comm, function));
  const bool can_answer = comm->rank_count > 0 && comm->background_error == ncclSuccess;
  return can_answer ? ncclSuccess : comm_check_ready(comm, function);
}

API(ncclResult_t, ncclCommCount, (ncclComm_t comm, int *count)) {
  TRY(check_askable(comm, API_NAME));
  REQUIRE_POINTER(count);
  *count = comm->rank_count;
  return ncclSuccess;
}

API(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int *device)) {
  TRY(check_askable(comm, API_NAME));
  REQUIRE_POINTER(device);
  *device = comm->ordinal;
  return ncclSuccess;
}

API(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int *rank)) {
  TRY(check_askable(comm, API_NAME));
  REQUIRE_POINTER(rank);
  *rank = comm->rank;
  return ncclSuccess;
}

API(ncclResult_t, ncclCommQueryProperties, (ncclComm_t comm, ncclCommProperties_t *props)) {
  TRY(comm_check_ready(comm, API_NAME));
  TRY(comm_check_settled(comm, API_NAME));
  REQUIRE_POINTER(props);
  if (props->size < offsetof(ncclCommProperties_t, rank) || props->magic != NCCL_API_MAGIC) {
    return FAIL(ncclInvalidUsage, "%s: props was not set up with NCCL_COMM_PROPERTIES_INITIALIZER",
                API_NAME);
  }
  // All that belongs to NCCL's device API is absent, which zero says. NVML is not consulted.
  ncclCommProperties_t all;
  memset(&all, 0, sizeof all);
  memcpy(&all, props, offsetof(ncclCommProperties_t, rank));
  all.rank = comm->rank;
  all.nRanks = comm->rank_count;
  all.cudaDev = comm->ordinal;
  all.nvmlDev = -1;
  all.nLsaTeams = 1;
  all.hostRmaSupport = comm->seat->crew->gin_refusal == NULL;
  all.commHash = comm->hash;
  memcpy(props, &all, props->size < sizeof all ? props->size : sizeof all);
  return ncclSuccess;
}
