// The CPU back end: the calling thread runs the kernels.
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "device/backends.h"
#include "device/flags.h"
#include "device/host_memory.h"
#include "kernels/images.h"

// What a few cores can count on, however large the cache that they share with others.
enum { CACHE_SHARE_BYTES = 16 << 20 };

static enum runtime_state start(const char **reason) {
  (void)reason;
  return RUNTIME_READY;
}

static ncclResult_t count_devices(int *count) {
  *count = 1;
  return ncclSuccess;
}

static ncclResult_t read_label(int ordinal, struct device_label *label) {
  (void)ordinal;
  *label = (struct device_label){.name = "CPU", .architecture = "cpu", .units = 1};
  return ncclSuccess;
}

// Every device number names the host.
static ncclResult_t locate(int ordinal, struct device *location, uint64_t *green_context) {
  (void)ordinal;
  location->ordinal = 0;
  *green_context = 0;
  return ncclSuccess;
}

static ncclResult_t create(const struct device *location, struct device **created) {
  struct device *device = malloc(sizeof *device);
  if (!device) return FAIL_NO_MEMORY();
  *device = *location;
  device->scheduler = 1;
  device->cache_bytes = CACHE_SHARE_BYTES;
  *created = device;
  return ncclSuccess;
}

static ncclResult_t resolve_stream(struct device *device, void *stream, struct queue *queue) {
  if (stream) {
    return FAIL(ncclInvalidArgument,
                "the stream must be NULL, as this communicator runs on the CPU back end");
  }
  *queue = (struct queue){.device = device, .belongs_to_thread = true, .units = device->units};
  return ncclSuccess;
}

static ncclResult_t launch(const struct queue *queue, const struct kernel_launch *work) {
  (void)queue;
  const cpu_kernel *kernels = cpu_kernels_baseline;
#ifdef PARTCCL_HAVE_AVX2
  if (__builtin_cpu_supports("avx2")) kernels = cpu_kernels_avx2;
#endif
  for (int call = 0; call < work->calls; call++) kernels[work->kernel](&work->args, call);
  return ncclSuccess;
}

static ncclResult_t copy(const struct queue *queue, void *to, const void *from, size_t bytes) {
  (void)queue;
  memcpy(to, from, bytes);
  return ncclSuccess;
}

// The buffers of an all-to-all may overlap.
static ncclResult_t copy_by_engines(const struct queue *queue, const struct copy *copies,
                                    int count) {
  (void)queue;
  for (int i = 0; i < count; i++) memmove(copies[i].to, copies[i].from, copies[i].bytes);
  return ncclSuccess;
}

const struct backend cpu_backend = {
    .kind = BACKEND_CPU,
    .start = start,
    .count_devices = count_devices,
    .read_label = read_label,
    .locate = locate,
    .create = create,
    .resolve_stream = resolve_stream,
    .launch = launch,
    .copy = copy,
    .copy_by_engines = copy_by_engines,
    .engines_need_host_memory = true,  // as on CUDA, so that this path runs without a GPU
    .operate_flags = operate_flags_in_kernel,
    .memory = &host_memory,
};
