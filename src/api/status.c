// The version, errors, and what a communicator can be asked.
#include "api/api.h"
#include "comm/health.h"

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
  TRY(comm_acquire(comm, API_NAME));
  *asyncError = health_of(comm);
  comm_release(comm);
  return ncclSuccess;
}

API(ncclResult_t, ncclCommCount, (ncclComm_t comm, int *count)) {
  TRY(comm_check_handle(comm, API_NAME));
  REQUIRE_POINTER(count);
  *count = comm->rank_count;
  return ncclSuccess;
}

API(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int *device)) {
  TRY(comm_check_handle(comm, API_NAME));
  REQUIRE_POINTER(device);
  *device = comm->ordinal;
  return ncclSuccess;
}

API(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int *rank)) {
  TRY(comm_check_handle(comm, API_NAME));
  REQUIRE_POINTER(rank);
  *rank = comm->rank;
  return ncclSuccess;
}
