#include "hip_driver.h"

#include <dlfcn.h>

struct client_hip_driver client_hip_driver;

bool client_hip_succeeded(hipError_t result, const char *call) {
  return result == hipSuccess ||
         client_fail("%s failed with %s (%d)", call, client_hip_driver.hipGetErrorName(result),
                     (int)result);
}

static void *open_runtime(void) {
  static const char *const names[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                      "/opt/rocm/lib/libamdhip64.so"};
  void *library = NULL;
  for (size_t i = 0; !library && i < sizeof names / sizeof *names; i++) {
    library = dlopen(names[i], RTLD_NOW);
  }
  return library;
}

static bool find_functions(void *library) {
  static const struct {
    const char *name;
    void **address;
  } functions[] = {
#define ENTRY(name) {#name, (void **)&client_hip_driver.name},
      CLIENT_HIP_FUNCTIONS(ENTRY) ENTRY(hipGraphUpload)
#undef ENTRY
  };
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    *functions[i].address = dlsym(library, functions[i].name);
    if (!*functions[i].address) {
      return client_fail("the HIP runtime lacks %s; ROCm 6 or later is needed", functions[i].name);
    }
  }
  return true;
}

enum runtime_state client_hip_start(void) {
  void *library = open_runtime();
  if (!library) {
    client_fail("cannot load libamdhip64 of ROCm 6 or 7: %s", dlerror());
    return RUNTIME_ABSENT;
  }
  if (!find_functions(library)) return RUNTIME_BROKEN;
  int count = 0;
  const hipError_t result = client_hip_driver.hipGetDeviceCount(&count);
  if (result == hipErrorNoDevice || (result == hipSuccess && count == 0)) {
    client_fail("the HIP runtime finds no GPU");
    return RUNTIME_ABSENT;
  }
  return client_hip_succeeded(result, "hipGetDeviceCount") ? RUNTIME_READY : RUNTIME_BROKEN;
}
