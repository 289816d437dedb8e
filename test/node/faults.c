// Preloaded, it spoils the self-test's calls in the way that INFO_TEST_FAULT names.
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nccl.h"

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool fault_is(const char *name) {
  const char *fault = getenv("INFO_TEST_FAULT");
  return fault && strcmp(fault, name) == 0;
}

static bool strikes(const char *name, ncclComm_t comm) {
  int rank = 0;
  return fault_is(name) && REAL(ncclCommUserRank)(comm, &rank) == ncclSuccess && rank == 1;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
  if (fault_is("other-path")) {
    setenv("PARTCCL_ALGO", "staged", 1);
    setenv("NCCL_GIN_TYPE", "", 1);
  }
  return REAL(ncclCommInitRank)(comm, nranks, commId, rank);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           partcclStream_t stream) {
  if (strikes("crash", comm)) raise(SIGKILL);
  if (strikes("hang", comm)) pause();
  if (strikes("error", comm)) sendbuff = NULL;
  const ncclResult_t result =
      REAL(ncclAllReduce)(sendbuff, recvbuff, count, datatype, op, comm, stream);
  if (strikes("wrong", comm)) ((unsigned *)recvbuff)[7] ^= 1;
  if (strikes("overrun", comm)) ((unsigned *)recvbuff)[count] = 0;
  return result;
}

ncclResult_t ncclPutSignal(const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                           ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                           unsigned int flags, ncclComm_t comm, partcclStream_t stream) {
  if (strikes("short-put", comm)) count--;
  return REAL(ncclPutSignal)(localbuff, count, datatype, peer, peerWin, peerWinOffset, sigIdx, ctx,
                             flags, comm, stream);
}
