// Chooses the back end, and keeps the devices that are open.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "core/error.h"
#include "core/fork.h"
#include "core/text.h"
#include "device/backends.h"

#define KERNEL_NAME(family, element) "partccl_" #family "_" #element,
#define PLAIN_KERNEL_NAME(name) "partccl_" #name,
const char *const kernel_names[KERNEL_COUNT] = {FOR_EACH_KERNEL(KERNEL_NAME)
                                                    FOR_EACH_PLAIN_KERNEL(PLAIN_KERNEL_NAME)};

static const struct gpu_runtime {
  enum backend_kind kind;
  const struct backend *backend;  // NULL if this build lacks it
  const char *library;
  const char *device_file;
} runtimes[] = {
    {.kind = BACKEND_HIP,
#ifdef PARTCCL_HAVE_HIP
     .backend = &hip_backend,
#endif
     .library = "libamdhip64.so",
     .device_file = "/dev/kfd"},
    {.kind = BACKEND_CUDA,
#ifdef PARTCCL_HAVE_CUDA
     .backend = &cuda_backend,
#endif
     .library = "libcuda.so",
     .device_file = "/dev/nvidiactl"},
};

enum { RUNTIME_COUNT = sizeof runtimes / sizeof *runtimes };

static pthread_mutex_t devices_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct device *open_devices;

// A device is listed only once it is complete, so the list is sound at any fork.
IN_FORKED_CHILD(unlock_devices) {
  pthread_mutex_init(&devices_mutex, NULL);
}

const char *backend_name(enum backend_kind kind) {
  static const char *const names[] = {[BACKEND_AUTO] = "auto",
                                      [BACKEND_HIP] = "hip",
                                      [BACKEND_CUDA] = "cuda",
                                      [BACKEND_CPU] = "cpu"};
  return kind <= BACKEND_CPU ? names[kind] : "unknown";
}

void unit_set_fill(struct unit_set *units, int count) {
  units->count = count;
  memset(units->mask, UINT8_MAX, sizeof units->mask);
}

int unit_set_mask_size(const struct unit_set *units) {
  int size = 0;
  for (size_t i = 0; i < sizeof units->mask / sizeof *units->mask; i++) {
    size += __builtin_popcountll(units->mask[i]);
  }
  return size;
}

struct library_search {
  const char *prefix;
  const char *path;
};

static int match_library(struct dl_phdr_info *library, size_t bytes, void *argument) {
  (void)bytes;
  struct library_search *search = argument;
  if (span_starts_with(span_of(basename(library->dlpi_name)), span_of(search->prefix))) {
    search->path = library->dlpi_name;
  }
  return search->path != NULL;
}

void *open_loaded_library(const char *name_prefix) {
  struct library_search search = {name_prefix, NULL};
  dl_iterate_phdr(match_library, &search);
  return search.path ? dlopen(search.path, RTLD_NOW | RTLD_NOLOAD) : NULL;
}

static bool is_loaded(const struct gpu_runtime *runtime) {
  struct library_search search = {runtime->library, NULL};
  return dl_iterate_phdr(match_library, &search) != 0;
}

static bool has_gpu(const struct gpu_runtime *runtime) {
  return access(runtime->device_file, F_OK) == 0;
}

static enum runtime_state start(const struct gpu_runtime *runtime, const char **reason) {
  *reason = "this build of the library does not have it";
  return runtime->backend ? runtime->backend->start(reason) : RUNTIME_WITHOUT_GPU;
}

static ncclResult_t refuse(const struct gpu_runtime *runtime, const char *reason) {
  return FAIL(ncclUnhandledCudaError,
              "cannot use the %s back end: %s. PARTCCL_BACKEND=cpu runs ranks on the CPU, with "
              "buffers in host memory",
              backend_name(runtime->kind), reason);
}

// Device pointers handed to the CPU back end would crash, so a GPU that fails is never passed over.
static ncclResult_t detect_backend(const struct backend **backend) {
  const struct gpu_runtime *failed = NULL;
  const char *failure = NULL;
  for (int pass = 0; pass < 2; pass++) {
    for (const struct gpu_runtime *gpu = runtimes; gpu < runtimes + RUNTIME_COUNT; gpu++) {
      if (!(pass == 0 ? is_loaded(gpu) : has_gpu(gpu))) continue;
      const char *reason = NULL;
      const enum runtime_state state = start(gpu, &reason);
      if (state == RUNTIME_READY) {
        *backend = gpu->backend;
        return ncclSuccess;
      }
      if (state == RUNTIME_BROKEN || has_gpu(gpu)) {
        failed = gpu;
        failure = reason;
      }
    }
    if (failed) return refuse(failed, failure);
  }
  *backend = &cpu_backend;
  return ncclSuccess;
}

ncclResult_t backend_choose(enum backend_kind kind, const struct backend **backend) {
  if (kind == BACKEND_AUTO) return detect_backend(backend);
  *backend = &cpu_backend;
  for (const struct gpu_runtime *gpu = runtimes; gpu < runtimes + RUNTIME_COUNT; gpu++) {
    if (gpu->kind != kind) continue;
    const char *reason = NULL;
    if (start(gpu, &reason) != RUNTIME_READY) return refuse(gpu, reason);
    *backend = gpu->backend;
  }
  return ncclSuccess;
}

static ncclResult_t find_or_create(struct device *location, struct device **device) {
  for (*device = open_devices; *device; *device = (*device)->next) {
    if ((*device)->backend == location->backend && (*device)->context_id == location->context_id) {
      return ncclSuccess;
    }
  }
  struct device_label label = {0};
  TRY(location->backend->read_label(location->ordinal, &label));
  memcpy(location->uuid, label.uuid, sizeof label.uuid);
  memcpy(location->bus_id, label.bus_id, sizeof label.bus_id);
  location->is_mig = label.is_mig;
  unit_set_fill(&location->units, label.units);
  TRY(location->backend->create(location, device));
  (*device)->next = open_devices;
  open_devices = *device;
  return ncclSuccess;
}

ncclResult_t device_open(const struct config *config, int ordinal, struct device **device,
                         uint64_t *green_context) {
  struct device location = {0};
  *green_context = 0;
  TRY(backend_choose(config->backend, &location.backend));
  TRY(location.backend->locate(ordinal, &location, green_context));
  pthread_mutex_lock(&devices_mutex);
  const ncclResult_t result = find_or_create(&location, device);
  pthread_mutex_unlock(&devices_mutex);
  return result;
}
