#include "device/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

struct cuda_driver cuda;

static enum runtime_state state = RUNTIME_BROKEN;
static char why_not_ready[ERROR_TEXT_BYTES / 2];

static bool find_functions(void *library) {
  static const struct {
    const char *name;
    int version;
    void **address;
  } functions[] = {
#define ENTRY(name, version) {#name, version, (void **)&cuda.name},
      CUDA_FUNCTIONS(ENTRY)
#undef ENTRY
  };
  const PFN_cuGetProcAddress_v12000 find = dlsym(library, "cuGetProcAddress_v2");
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    if (find) {
      find(functions[i].name, functions[i].address, functions[i].version,
           CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
    }
    if (!*functions[i].address) {
      snprintf(why_not_ready, sizeof why_not_ready,
               "the driver lacks %s; one for CUDA 12.5 or later is needed", functions[i].name);
      return false;
    }
  }
#if CUDA_VERSION >= 12080
  find("cuMemcpyBatchAsync", (void **)&cuda.cuMemcpyBatchAsync, 12080,
       CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
#endif
  return true;
}

static void load(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  const PFN_cuInit_v2000 init = library ? dlsym(library, "cuInit") : NULL;
  if (!init) {
    state = RUNTIME_WITHOUT_GPU;
    snprintf(why_not_ready, sizeof why_not_ready, "%s", dlerror());
    return;
  }
  const CUresult error = init(0);
  if (error == CUDA_ERROR_NO_DEVICE || error == CUDA_ERROR_STUB_LIBRARY) {
    state = RUNTIME_WITHOUT_GPU;
    snprintf(why_not_ready, sizeof why_not_ready, "the driver sees no GPU");
  } else if (error != CUDA_SUCCESS) {
    snprintf(why_not_ready, sizeof why_not_ready, "cuInit failed with error %d", (int)error);
  } else if (find_functions(library)) {
    state = RUNTIME_READY;
  }
}

enum runtime_state cuda_start(const char **reason) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
  *reason = why_not_ready;
  return state;
}

const char *cuda_error_text(CUresult error) {
  const char *text = NULL;
  cuda.cuGetErrorString(error, &text);
  return text ? text : "unknown error";
}

ncclResult_t cuda_check(CUresult error, const char *function, const char *file, int line) {
  if (error == CUDA_SUCCESS) return ncclSuccess;
  error_report(file, line, 0, "%s failed: %s (CUDA error %d)", function, cuda_error_text(error),
               (int)error);
  return ncclUnhandledCudaError;
}

struct cuda_scope cuda_enter(CUcontext context) {
  struct cuda_scope scope = {context && cuda.cuCtxPushCurrent(context) == CUDA_SUCCESS,
                             CU_STREAM_CAPTURE_MODE_RELAXED};
  if (scope.entered) cuda.cuThreadExchangeStreamCaptureMode(&scope.capture_mode);
  return scope;
}

void cuda_leave(struct cuda_scope *scope) {
  if (!scope->entered) return;
  CUcontext popped = NULL;
  cuda.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
  cuda.cuCtxPopCurrent(&popped);
}
