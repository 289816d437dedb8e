#include "cuda_driver.h"

#include <dlfcn.h>

enum { OLDEST_DRIVER = 12050 };

struct client_cuda_driver client_cuda_driver;

bool client_cuda_succeeded(CUresult result, const char *call) {
  if (result == CUDA_SUCCESS) return true;
  const char *name = NULL;
  if (client_cuda_driver.cuGetErrorName) client_cuda_driver.cuGetErrorName(result, &name);
  return client_fail("%s failed with %s (%d)", call, name ? name : "a CUDA error", (int)result);
}

static bool find_functions(void *library) {
  static const struct {
    const char *name;
    void **address;
  } functions[] = {
#define ENTRY(name) {#name, (void **)&client_cuda_driver.name},
      CLIENT_CUDA_FUNCTIONS(ENTRY)
#undef ENTRY
  };
  __typeof__(cuGetProcAddress) *find = dlsym(library, "cuGetProcAddress_v2");
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    CUdriverProcAddressQueryResult status;
    if (!find ||
        find(functions[i].name, functions[i].address, OLDEST_DRIVER,
             CU_GET_PROC_ADDRESS_LEGACY_STREAM, &status) != CUDA_SUCCESS ||
        !*functions[i].address) {
      return client_fail("the CUDA driver lacks %s; one for CUDA 12.5 or later is needed",
                         functions[i].name);
    }
  }
  return true;
}

enum runtime_state client_cuda_start(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW);
  CUresult (*init)(unsigned flags) = library ? dlsym(library, "cuInit") : NULL;
  if (!init) {
    client_fail("cannot load the CUDA driver: %s", dlerror());
    return RUNTIME_ABSENT;
  }
  const CUresult result = init(0);
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
    client_fail("the CUDA driver finds no GPU");
    dlclose(library);
    return RUNTIME_ABSENT;
  }
  const bool found = find_functions(library);
  return client_cuda_succeeded(result, "cuInit") && found ? RUNTIME_READY : RUNTIME_BROKEN;
}
