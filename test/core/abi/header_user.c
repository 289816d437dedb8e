/* Compiled as C and as C++, and never run. */
#ifdef USE_RCCL
#include <rccl/rccl.h>
#define VENDOR(name) hip##name
#else
#include <nccl.h>
#define VENDOR(name) cuda##name
#endif
#include <partccl_device.h>

static ncclResult_t join_and_reduce(ncclUniqueId id, float *values, VENDOR(Stream_t) stream) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclComm_t comm = NCCL_COMM_NULL;
  const ncclResult_t result = ncclCommInitRankConfig(&comm, 1, id, 0, &config);
  if (result != ncclSuccess) return result;
#ifdef EXPECT_VENDOR_HEADERS
  if (VENDOR(StreamSynchronize)(stream) != VENDOR(Success)) return ncclUnhandledCudaError;
#endif
  return pncclAllReduce(values, values, 1, ncclFloat, ncclSum, comm, stream);
}

int main(void) {
  ncclUniqueId id;
  float value = 1;
  return ncclGetUniqueId(&id) != ncclSuccess || join_and_reduce(id, &value, NULL) != ncclSuccess;
}
