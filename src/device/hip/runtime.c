#include "device/hip/runtime.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

struct hip_runtime hip;

static enum runtime_state state = RUNTIME_BROKEN;
static char why_not_ready[ERROR_TEXT_BYTES / 2];

// The program's own copy comes first: streams and events mean nothing to a second one.
static void *open_runtime(void) {
  static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                      "/opt/rocm/lib/libamdhip64.so"};
  void *library = open_loaded_library("libamdhip64.so");
  for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++) {
    library = dlopen(names[i], RTLD_NOW);
  }
  return library;
}

static void load(void) {
  void *library = open_runtime();
  if (!library) {
    state = RUNTIME_WITHOUT_GPU;
    snprintf(why_not_ready, sizeof why_not_ready, "libamdhip64 of ROCm 6 or 7 was not found");
    return;
  }
  const char *missing = NULL;
#define FIND(name)                  \
  hip.name = dlsym(library, #name); \
  missing = hip.name ? missing : #name;
  HIP_FUNCTIONS(FIND)
#undef FIND
  if (missing) {
    snprintf(why_not_ready, sizeof why_not_ready,
             "the runtime lacks %s; ROCm 6.3 or later is needed", missing);
    return;
  }
  int count = 0;
  const hipError_t error = hip_quietly(hip.hipGetDeviceCount(&count));
  if (error == hipSuccess && count > 0) {
    state = RUNTIME_READY;
  } else if (error == hipSuccess || error == hipErrorNoDevice) {
    state = RUNTIME_WITHOUT_GPU;
    snprintf(why_not_ready, sizeof why_not_ready, "the runtime sees no GPU");
  } else {
    snprintf(why_not_ready, sizeof why_not_ready, "hipGetDeviceCount failed: %s",
             hip.hipGetErrorString(error));
  }
}

enum runtime_state hip_start(const char **reason) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  *reason = why_not_ready;
  return state;
}

hipError_t hip_quietly(hipError_t error) {
  if (error != hipSuccess) (void)hip.hipGetLastError();
  return error;
}

ncclResult_t hip_check(hipError_t error, const char *function, const char *file, int line) {
  if (hip_quietly(error) == hipSuccess) return ncclSuccess;
  error_report(file, line, 0, "%s failed: %s (HIP error %d)", function,
               hip.hipGetErrorString(error), (int)error);
  return ncclUnhandledCudaError;
}

struct hip_scope hip_enter(const struct device *device) {
  struct hip_scope scope = {-1, hipStreamCaptureModeRelaxed};
  int current = device->ordinal;
  (void)hip.hipGetDevice(&current);
  if (current != device->ordinal) {
    scope.previous_device = current;
    (void)hip.hipSetDevice(device->ordinal);
  }
  (void)hip.hipThreadExchangeStreamCaptureMode(&scope.capture_mode);
  return scope;
}

void hip_leave(struct hip_scope *scope) {
  (void)hip.hipThreadExchangeStreamCaptureMode(&scope->capture_mode);
  if (scope->previous_device >= 0) (void)hip.hipSetDevice(scope->previous_device);
}
