// Hands the library stand-ins for the functions that it looks up in a GPU's runtime.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "ration.h"

// TAKES and NEEDS can be refused. LENDS only adds a reference.
enum role { TAKES, NEEDS, LENDS, RETURNS };

#define FOR_EACH_FUNCTION(X)                \
  X(cuEventCreate, TAKES)                   \
  X(cuEventDestroy, RETURNS)                \
  X(cuIpcCloseMemHandle, RETURNS)           \
  X(cuIpcGetMemHandle, NEEDS)               \
  X(cuIpcOpenMemHandle, TAKES)              \
  X(cuMemAddressFree, RETURNS)              \
  X(cuMemAddressReserve, TAKES)             \
  X(cuMemCreate, TAKES)                     \
  X(cuMemExportToShareableHandle, NEEDS)    \
  X(cuMemHostAlloc, TAKES)                  \
  X(cuMemHostRegister, TAKES)               \
  X(cuMemHostUnregister, RETURNS)           \
  X(cuMemImportFromShareableHandle, TAKES)  \
  X(cuMemMap, TAKES)                        \
  X(cuMemRelease, RETURNS)                  \
  X(cuMemRetainAllocationHandle, LENDS)     \
  X(cuMemSetAccess, NEEDS)                  \
  X(cuMemUnmap, RETURNS)                    \
  X(cuModuleLoadData, TAKES)                \
  X(cuModuleUnload, RETURNS)                \
  X(cuStreamCreate, TAKES)                  \
  X(cuStreamDestroy, RETURNS)               \
  X(hipEventCreateWithFlags, TAKES)         \
  X(hipEventDestroy, RETURNS)               \
  X(hipExtMallocWithFlags, TAKES)           \
  X(hipFree, RETURNS)                       \
  X(hipHostRegister, TAKES)                 \
  X(hipHostUnregister, RETURNS)             \
  X(hipIpcCloseMemHandle, RETURNS)          \
  X(hipIpcGetMemHandle, NEEDS)              \
  X(hipIpcOpenMemHandle, TAKES)             \
  X(hipMemAddressFree, RETURNS)             \
  X(hipMemAddressReserve, TAKES)            \
  X(hipMemCreate, TAKES)                    \
  X(hipMemExportToShareableHandle, NEEDS)   \
  X(hipMemImportFromShareableHandle, TAKES) \
  X(hipMemMap, TAKES)                       \
  X(hipMemRelease, RETURNS)                 \
  X(hipMemSetAccess, NEEDS)                 \
  X(hipMemUnmap, RETURNS)                   \
  X(hipModuleLoadData, TAKES)               \
  X(hipModuleUnload, RETURNS)               \
  X(hipStreamCreateWithFlags, TAKES)        \
  X(hipStreamDestroy, RETURNS)

// The same number in both runtimes.
enum { OUT_OF_MEMORY = 2 };

// On x86-64 six registers and an IPC handle's worth of stack carry the arguments of any of them.
struct stacked {
  uint64_t words[8];
};
#define PARAMETERS void *a, void *b, void *c, void *d, void *e, void *f, struct stacked stack
#define ARGUMENTS a, b, c, d, e, f, stack
typedef int (*runtime_function)(PARAMETERS);
typedef int (*cuda_finder)(const char *, void **, int, uint64_t, void *);

static atomic_long objects;
static cuda_finder find_in_cuda;

long ration_device_objects(void) {
  return objects;
}

static int pass_on(const char *name, enum role role, runtime_function real, PARAMETERS) {
  if ((role == TAKES || role == NEEDS) && ration_refuses(name, true)) return OUT_OF_MEMORY;
  const int error = real(ARGUMENTS);
  if (error == 0 && role != NEEDS) objects += role == RETURNS ? -1 : 1;
  return error;
}

#define DEFINE(name, role)                               \
  static runtime_function real_##name;                   \
  static int rationed_##name(PARAMETERS) {               \
    return pass_on(#name, role, real_##name, ARGUMENTS); \
  }
FOR_EACH_FUNCTION(DEFINE)

static void *stand_in_for(const char *wanted, void *real) {
  static const struct {
    const char *name;
    runtime_function *real;
    runtime_function rationed;
  } functions[] = {
#define ENTRY(name, role) {#name, &real_##name, rationed_##name},
      FOR_EACH_FUNCTION(ENTRY)};
  for (size_t i = 0; real && i < sizeof functions / sizeof *functions; i++) {
    if (strcmp(wanted, functions[i].name) != 0) continue;
    *functions[i].real = (runtime_function)real;
    return (void *)functions[i].rationed;
  }
  return real;
}

static int find_stand_in(const char *name, void **function, int version, uint64_t flags,
                         void *status) {
  const int error = find_in_cuda(name, function, version, flags, status);
  *function = stand_in_for(name, *function);
  return error;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
void *__real_dlsym(void *library, const char *name);

void *__wrap_dlsym(void *library, const char *name) {
  void *real = __real_dlsym(library, name);
  if (!real || strcmp(name, "cuGetProcAddress_v2") != 0) return stand_in_for(name, real);
  find_in_cuda = (cuda_finder)real;
  return (void *)find_stand_in;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
