// The HIP runtime's functions, found at run time.
#ifndef PARTCCL_TOOLS_CLIENT_HIP_DRIVER_H
#define PARTCCL_TOOLS_CLIENT_HIP_DRIVER_H

#include <hip/hip_runtime_api.h>

#include "backend.h"

#define CLIENT_HIP_FUNCTIONS(X)     \
  X(hipDeviceGetAttribute)          \
  X(hipDeviceGetName)               \
  X(hipDeviceGetPCIBusId)           \
  X(hipEventCreate)                 \
  X(hipEventDestroy)                \
  X(hipEventElapsedTime)            \
  X(hipEventRecord)                 \
  X(hipFree)                        \
  X(hipFreeAsync)                   \
  X(hipGetDevice)                   \
  X(hipGetDeviceCount)              \
  X(hipGetErrorName)                \
  X(hipGraphDestroy)                \
  X(hipGraphExecDestroy)            \
  X(hipGraphInstantiate)            \
  X(hipGraphLaunch)                 \
  X(hipHostFree)                    \
  X(hipHostMalloc)                  \
  X(hipMalloc)                      \
  X(hipMallocAsync)                 \
  X(hipMemAddressFree)              \
  X(hipMemAddressReserve)           \
  X(hipMemCreate)                   \
  X(hipMemGetAllocationGranularity) \
  X(hipMemGetInfo)                  \
  X(hipMemMap)                      \
  X(hipMemRelease)                  \
  X(hipMemSetAccess)                \
  X(hipMemUnmap)                    \
  X(hipMemcpyAsync)                 \
  X(hipMemsetAsync)                 \
  X(hipSetDevice)                   \
  X(hipStreamBeginCapture)          \
  X(hipStreamCreateWithFlags)       \
  X(hipStreamDestroy)               \
  X(hipStreamEndCapture)            \
  X(hipStreamQuery)                 \
  X(hipStreamSynchronize)           \
  X(hipStreamWaitEvent)             \
  X(hipThreadExchangeStreamCaptureMode)

struct client_hip_driver {
#define DECLARE(name) __typeof__(name) *(name);
  CLIENT_HIP_FUNCTIONS(DECLARE)
#undef DECLARE
  // Older headers do not declare this one.
  hipError_t (*hipGraphUpload)(hipGraphExec_t graph, hipStream_t stream);
};
extern struct client_hip_driver client_hip_driver;

// hipMemAllocationProp as ROCm 6 and 7 lay it out; older headers order it differently.
struct client_hip_allocation {
  hipMemAllocationType type;
  hipMemAllocationHandleType handle_type;
  hipMemLocation location;
  void *windows_metadata;
  unsigned flags;
};

bool client_hip_succeeded(hipError_t result, const char *call);

// Calls the runtime, and is true if that succeeded.
#define HIP(name, ...) client_hip_succeeded(client_hip_driver.name(__VA_ARGS__), #name)

#endif
