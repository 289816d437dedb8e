// Preloaded, it spoils calls as PERF_TEST_FAULT says. Only for ungrouped calls on the CPU, and for
// types of one or four bytes.
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nccl.h"

static bool fault_is(const char *name) {
  const char *fault = getenv("PERF_TEST_FAULT");
  return fault && strcmp(fault, name) == 0;
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           partcclStream_t stream) {
  static _Thread_local int calls;
  while (fault_is("hang")) pause();
  if (fault_is("error")) return ncclInternalError;
  if (fault_is("stale") && calls++ > 0) return ncclSuccess;
  if (fault_is("operator")) op = op == ncclSum ? ncclMax : ncclSum;

  __typeof__(&ncclAllReduce) real = dlsym(RTLD_NEXT, "ncclAllReduce");
  __typeof__(&ncclCommUserRank) user_rank = dlsym(RTLD_NEXT, "ncclCommUserRank");
  const ncclResult_t result = real(sendbuff, recvbuff, count, datatype, op, comm, stream);
  int rank = 0;
  user_rank(comm, &rank);
  if (fault_is("last-bit") && rank == 1) {
    const size_t element_bytes = datatype <= ncclUint8 || datatype >= ncclFloat8e4m3 ? 1 : 4;
    ((unsigned char *)recvbuff)[(count - 1) * element_bytes] ^= 1;
  }
  return result;
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, partcclStream_t stream) {
  __typeof__(&ncclAllGather) real = dlsym(RTLD_NEXT, "ncclAllGather");
  const ncclResult_t result = real(sendbuff, recvbuff, sendcount, datatype, comm, stream);
  const size_t block_bytes = 4 * sendcount;
  if (fault_is("block")) memcpy(recvbuff, (char *)recvbuff + block_bytes, block_bytes);
  return result;
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, partcclStream_t stream) {
  if (fault_is("everywhere")) {
    return ncclAllReduce(sendbuff, recvbuff, count, datatype, op, comm, stream);
  }
  __typeof__(&ncclReduce) real = dlsym(RTLD_NEXT, "ncclReduce");
  return real(sendbuff, recvbuff, count, datatype, op, root, comm, stream);
}

ncclResult_t ncclPutSignal(const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                           ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                           unsigned int flags, ncclComm_t comm, partcclStream_t stream) {
  __typeof__(&ncclPutSignal) real = dlsym(RTLD_NEXT, "ncclPutSignal");
  return real(localbuff, count - fault_is("short"), datatype, peer, peerWin, peerWinOffset, sigIdx,
              ctx, flags, comm, stream);
}
