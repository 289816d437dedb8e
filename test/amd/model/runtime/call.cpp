#include "runtime/call.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

std::mutex &HipMutex() {
  return Lasting<std::mutex>();
}

hipError_t &LastError() {
  thread_local hipError_t error = hipSuccess;
  return error;
}

void Crash(const char *what) {
  std::fprintf(stderr, "HIP model: %s\n", what);
  std::abort();
}

hipError_t hipGetLastError() {
  return std::exchange(LastError(), hipSuccess);
}

const char *hipGetErrorName(hipError_t hip_error) {
#define NAME(error) \
  case error:       \
    return #error
  switch (hip_error) {
    NAME(hipSuccess);
    NAME(hipErrorCapturedEvent);
    NAME(hipErrorContextIsDestroyed);
    NAME(hipErrorHostMemoryNotRegistered);
    NAME(hipErrorIllegalState);
    NAME(hipErrorInvalidContext);
    NAME(hipErrorInvalidDevice);
    NAME(hipErrorInvalidDevicePointer);
    NAME(hipErrorInvalidHandle);
    NAME(hipErrorInvalidImage);
    NAME(hipErrorInvalidValue);
    NAME(hipErrorNoDevice);
    NAME(hipErrorNotFound);
    NAME(hipErrorNotReady);
    NAME(hipErrorNotSupported);
    NAME(hipErrorOutOfMemory);
    NAME(hipErrorPeerAccessAlreadyEnabled);
    NAME(hipErrorStreamCaptureImplicit);
    NAME(hipErrorStreamCaptureInvalidated);
    NAME(hipErrorStreamCaptureIsolation);
    NAME(hipErrorStreamCaptureMerge);
    NAME(hipErrorStreamCaptureUnjoined);
    NAME(hipErrorStreamCaptureUnmatched);
    NAME(hipErrorStreamCaptureUnsupported);
    NAME(hipErrorStreamCaptureWrongThread);
    default:
      return "hipErrorUnknown";
  }
#undef NAME
}

const char *hipGetErrorString(hipError_t hipError) {
  return hipGetErrorName(hipError);
}

hipError_t hipRuntimeGetVersion(int *runtimeVersion) {
  constexpr int kRelease633 = 60342134;
  *runtimeVersion = kRelease633;
  return hipSuccess;
}
