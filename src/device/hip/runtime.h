// The HIP runtime, opened at run time.
#ifndef PARTCCL_DEVICE_HIP_RUNTIME_H
#define PARTCCL_DEVICE_HIP_RUNTIME_H

#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <stdatomic.h>

#include "core/error.h"
#include "device/backends.h"

// Only functions whose arguments are the same from ROCm 5 to 7, so that any header will do.
#define HIP_FUNCTIONS(X)                \
  X(hipDeviceEnablePeerAccess)          \
  X(hipDeviceGetAttribute)              \
  X(hipDeviceGetPCIBusId)               \
  X(hipDeviceGetUuid)                   \
  X(hipDeviceSynchronize)               \
  X(hipEventCreateWithFlags)            \
  X(hipEventDestroy)                    \
  X(hipEventQuery)                      \
  X(hipEventRecord)                     \
  X(hipExtMallocWithFlags)              \
  X(hipExtStreamGetCUMask)              \
  X(hipFree)                            \
  X(hipGetDevice)                       \
  X(hipGetDeviceCount)                  \
  X(hipGetErrorString)                  \
  X(hipGetLastError)                    \
  X(hipGetStreamDeviceId)               \
  X(hipGraphAddDependencies)            \
  X(hipGraphAddEmptyNode)               \
  X(hipGraphAddEventRecordNode)         \
  X(hipGraphAddEventWaitNode)           \
  X(hipGraphRemoveDependencies)         \
  X(hipHostGetDevicePointer)            \
  X(hipHostRegister)                    \
  X(hipHostUnregister)                  \
  X(hipIpcCloseMemHandle)               \
  X(hipIpcGetMemHandle)                 \
  X(hipIpcOpenMemHandle)                \
  X(hipMemAddressFree)                  \
  X(hipMemAddressReserve)               \
  X(hipMemCreate)                       \
  X(hipMemExportToShareableHandle)      \
  X(hipMemGetAccess)                    \
  X(hipMemGetAddressRange)              \
  X(hipMemImportFromShareableHandle)    \
  X(hipMemMap)                          \
  X(hipMemRelease)                      \
  X(hipMemRetainAllocationHandle)       \
  X(hipMemSetAccess)                    \
  X(hipMemUnmap)                        \
  X(hipMemcpyAsync)                     \
  X(hipMemsetAsync)                     \
  X(hipModuleGetFunction)               \
  X(hipModuleLaunchKernel)              \
  X(hipModuleLoadData)                  \
  X(hipModuleUnload)                    \
  X(hipRuntimeGetVersion)               \
  X(hipSetDevice)                       \
  X(hipStreamCreateWithFlags)           \
  X(hipStreamGetCaptureInfo_v2)         \
  X(hipStreamSynchronize)               \
  X(hipStreamUpdateCaptureDependencies) \
  X(hipStreamWaitEvent)                 \
  X(hipThreadExchangeStreamCaptureMode)

struct hip_runtime {
#define DECLARE(name) __typeof__(name) *(name);
  HIP_FUNCTIONS(DECLARE)
#undef DECLARE
};
extern struct hip_runtime hip;

struct hip_device {
  struct device common;
  hipFunction_t kernels[KERNEL_COUNT];
  hipStream_t own_stream;
  hipStream_t waiting_stream;  // may be held up for long
  _Atomic pthread_t engine_user;
};

static inline const struct hip_device *as_hip(const struct device *device) {
  return (const struct hip_device *)device;
}

extern const struct memory_operations hip_memory;
extern const struct stream_operations hip_streams;

enum runtime_state hip_start(const char **reason);
// Takes a failure out of the thread's last error, where the program would take it for its own.
hipError_t hip_quietly(hipError_t error);
ncclResult_t hip_check(hipError_t error, const char *function, const char *file, int line);

// Calls the runtime, and reports a failure.
#define HIP(name, ...) hip_check(hip.name(__VA_ARGS__), #name, __FILE_NAME__, __LINE__)

struct hip_scope {
  int previous_device;  // -1 if unchanged
  hipStreamCaptureMode capture_mode;
};

struct hip_scope hip_enter(const struct device *device);
void hip_leave(struct hip_scope *scope);

// To the end of the block the device is current, and no capture objects to what this thread does.
#define ON_DEVICE(device) \
  __attribute__((cleanup(hip_leave), unused)) struct hip_scope scope = hip_enter(device)

#endif
