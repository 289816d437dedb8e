// The CUDA driver's functions, found at run time.
#ifndef PARTCCL_TOOLS_CLIENT_CUDA_DRIVER_H
#define PARTCCL_TOOLS_CLIENT_CUDA_DRIVER_H

#include <cuda.h>

#include "backend.h"

// Each has the same signature from CUDA 12.5 on.
#define CLIENT_CUDA_FUNCTIONS(X)   \
  X(cuCtxFromGreenCtx)             \
  X(cuCtxGetDevice)                \
  X(cuCtxSetCurrent)               \
  X(cuDevResourceGenerateDesc)     \
  X(cuDevSmResourceSplitByCount)   \
  X(cuDeviceGet)                   \
  X(cuDeviceGetAttribute)          \
  X(cuDeviceGetCount)              \
  X(cuDeviceGetDevResource)        \
  X(cuDeviceGetName)               \
  X(cuDeviceGetPCIBusId)           \
  X(cuDevicePrimaryCtxRetain)      \
  X(cuEventCreate)                 \
  X(cuEventDestroy)                \
  X(cuEventElapsedTime)            \
  X(cuEventRecord)                 \
  X(cuGetErrorName)                \
  X(cuGraphDestroy)                \
  X(cuGraphExecDestroy)            \
  X(cuGraphInstantiateWithFlags)   \
  X(cuGraphLaunch)                 \
  X(cuGraphUpload)                 \
  X(cuGreenCtxCreate)              \
  X(cuGreenCtxDestroy)             \
  X(cuGreenCtxStreamCreate)        \
  X(cuLaunchKernel)                \
  X(cuLibraryGetKernel)            \
  X(cuLibraryLoadData)             \
  X(cuMemAddressFree)              \
  X(cuMemAddressReserve)           \
  X(cuMemAlloc)                    \
  X(cuMemAllocAsync)               \
  X(cuMemCreate)                   \
  X(cuMemFree)                     \
  X(cuMemFreeAsync)                \
  X(cuMemFreeHost)                 \
  X(cuMemGetAllocationGranularity) \
  X(cuMemGetInfo)                  \
  X(cuMemHostAlloc)                \
  X(cuMemMap)                      \
  X(cuMemRelease)                  \
  X(cuMemSetAccess)                \
  X(cuMemUnmap)                    \
  X(cuMemcpyAsync)                 \
  X(cuMemsetD8Async)               \
  X(cuStreamBeginCapture)          \
  X(cuStreamCreate)                \
  X(cuStreamDestroy)               \
  X(cuStreamEndCapture)            \
  X(cuStreamQuery)                 \
  X(cuStreamSynchronize)           \
  X(cuStreamWaitEvent)             \
  X(cuThreadExchangeStreamCaptureMode)

struct client_cuda_driver {
#define DECLARE(name) __typeof__(name) *(name);
  CLIENT_CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
};
extern struct client_cuda_driver client_cuda_driver;

bool client_cuda_succeeded(CUresult result, const char *call);

// Calls the driver, and is true if that succeeded.
#define CU(name, ...) client_cuda_succeeded(client_cuda_driver.name(__VA_ARGS__), #name)

#endif
