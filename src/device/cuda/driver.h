// The CUDA driver, opened at run time.
#ifndef PARTCCL_DEVICE_CUDA_DRIVER_H
#define PARTCCL_DEVICE_CUDA_DRIVER_H

#include <cudaTypedefs.h>

#include "core/error.h"
#include "device/backends.h"

// Each function, and the CUDA version that gave it the signature used here.
#define CUDA_FUNCTIONS(X)                     \
  X(cuCtxEnablePeerAccess, 4000)              \
  X(cuCtxFromGreenCtx, 12040)                 \
  X(cuCtxGetCurrent, 4000)                    \
  X(cuCtxGetDevice, 2000)                     \
  X(cuCtxGetId, 12000)                        \
  X(cuCtxGetStreamPriorityRange, 5050)        \
  X(cuCtxPopCurrent, 4000)                    \
  X(cuCtxPushCurrent, 4000)                   \
  X(cuCtxSynchronize, 2000)                   \
  X(cuDeviceGetAttribute, 2000)               \
  X(cuDeviceGetCount, 2000)                   \
  X(cuDeviceGetName, 2000)                    \
  X(cuDeviceGetPCIBusId, 4010)                \
  X(cuDeviceGetUuid, 11040)                   \
  X(cuDevicePrimaryCtxRetain, 7000)           \
  X(cuEventCreate, 2000)                      \
  X(cuEventDestroy, 4000)                     \
  X(cuEventQuery, 2000)                       \
  X(cuEventRecord, 2000)                      \
  X(cuFuncGetAttribute, 2020)                 \
  X(cuFuncLoad, 12040)                        \
  X(cuFuncSetAttribute, 9000)                 \
  X(cuGetErrorString, 6000)                   \
  X(cuGraphAddDependencies, 12030)            \
  X(cuGraphAddEmptyNode, 10000)               \
  X(cuGraphAddEventRecordNode, 11010)         \
  X(cuGraphAddEventWaitNode, 11010)           \
  X(cuGraphNodeGetDependencies, 12030)        \
  X(cuGraphNodeGetDependentNodes, 12030)      \
  X(cuGraphNodeGetType, 10000)                \
  X(cuGraphRemoveDependencies, 12030)         \
  X(cuGraphRetainUserObject, 11030)           \
  X(cuGreenCtxGetDevResource, 12040)          \
  X(cuGreenCtxStreamCreate, 12050)            \
  X(cuInit, 2000)                             \
  X(cuIpcCloseMemHandle, 4010)                \
  X(cuIpcGetMemHandle, 4010)                  \
  X(cuIpcOpenMemHandle, 11000)                \
  X(cuLaunchKernelEx, 11060)                  \
  X(cuMemAddressFree, 10020)                  \
  X(cuMemAddressReserve, 10020)               \
  X(cuMemCreate, 10020)                       \
  X(cuMemExportToShareableHandle, 10020)      \
  X(cuMemGetAddressRange, 3020)               \
  X(cuMemGetAllocationGranularity, 10020)     \
  X(cuMemHostAlloc, 2020)                     \
  X(cuMemHostGetDevicePointer, 3020)          \
  X(cuMemHostRegister, 6050)                  \
  X(cuMemHostUnregister, 4000)                \
  X(cuMemImportFromShareableHandle, 10020)    \
  X(cuMemMap, 10020)                          \
  X(cuMemRelease, 10020)                      \
  X(cuMemRetainAllocationHandle, 11000)       \
  X(cuMemSetAccess, 10020)                    \
  X(cuMemUnmap, 10020)                        \
  X(cuMemcpyAsync, 4000)                      \
  X(cuMemsetD8Async, 3020)                    \
  X(cuModuleGetFunction, 2000)                \
  X(cuModuleLoadData, 2000)                   \
  X(cuModuleUnload, 2000)                     \
  X(cuPointerGetAttribute, 4000)              \
  X(cuStreamBatchMemOp, 11070)                \
  X(cuStreamCreate, 2000)                     \
  X(cuStreamDestroy, 4000)                    \
  X(cuStreamGetCaptureInfo, 12030)            \
  X(cuStreamGetCtx, 12050)                    \
  X(cuStreamGetId, 12000)                     \
  X(cuStreamQuery, 2000)                      \
  X(cuStreamSynchronize, 2000)                \
  X(cuStreamUpdateCaptureDependencies, 12030) \
  X(cuStreamWaitEvent, 3020)                  \
  X(cuStreamWaitValue32, 11070)               \
  X(cuThreadExchangeStreamCaptureMode, 10010) \
  X(cuUserObjectCreate, 11030)                \
  X(cuUserObjectRelease, 11030)

struct cuda_driver {
#define DECLARE(name, version) PFN_##name##_v##version name;
  CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
#if CUDA_VERSION >= 12080
  PFN_cuMemcpyBatchAsync_v12080 cuMemcpyBatchAsync;  // NULL in older drivers
#endif
};
extern struct cuda_driver cuda;

enum runtime_state cuda_start(const char **reason);
const char *cuda_error_text(CUresult error);
ncclResult_t cuda_check(CUresult error, const char *function, const char *file, int line);

// Calls the driver, and reports a failure.
#define CU(name, ...) cuda_check(cuda.name(__VA_ARGS__), #name, __FILE_NAME__, __LINE__)

struct cuda_scope {
  bool entered;
  CUstreamCaptureMode capture_mode;
};

struct cuda_scope cuda_enter(CUcontext context);
void cuda_leave(struct cuda_scope *scope);

// To the end of the block the context is current, and no capture objects to what this thread does.
// A NULL context changes nothing.
#define IN_CONTEXT(context) \
  __attribute__((cleanup(cuda_leave), unused)) struct cuda_scope scope = cuda_enter(context)

#endif
