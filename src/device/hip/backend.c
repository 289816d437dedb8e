// The HIP back end: devices, kernels and launches. Each partition of an MI300 is a device.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "device/flags.h"
#include "device/hip/runtime.h"
#include "kernels/images.h"

enum { DEFAULT_HARDWARE_QUEUES = 4, LEGACY_STREAM = 1 };
// hipMemcpyDeviceToDeviceNoCU, which older headers lack.
enum { COPY_WITHOUT_COMPUTE_UNITS = 1024 };

static ncclResult_t count_devices(int *count) {
  return HIP(hipGetDeviceCount, count);
}

static ncclResult_t read_label(int ordinal, struct device_label *label) {
  hipUUID uuid;
  TRY(HIP(hipDeviceGetUuid, &uuid, ordinal));
  memcpy(label->uuid, uuid.bytes, sizeof label->uuid);
  TRY(HIP(hipDeviceGetPCIBusId, label->bus_id, sizeof label->bus_id, ordinal));
  return HIP(hipDeviceGetAttribute, &label->units, hipDeviceAttributeMultiprocessorCount, ordinal);
}

static ncclResult_t locate(int ordinal, struct device *location, uint64_t *green_context) {
  int count = 0;
  TRY(count_devices(&count));
  if (ordinal == CURRENT_DEVICE) TRY(HIP(hipGetDevice, &ordinal));
  if (ordinal >= count) {
    return FAIL(ncclInvalidArgument, "there is no device %d, as %d are visible", ordinal, count);
  }
  location->ordinal = ordinal;
  location->context_id = ordinal;
  *green_context = 0;
  return ncclSuccess;
}

// Under a process-wide mask HIP leaves a stream's mask unwritten, so `units` starts as the
// device's.
static ncclResult_t read_unit_mask(hipStream_t stream, struct unit_set *units) {
  uint32_t words[SURVEY_UNITS / 32];
  memcpy(words, units->mask, sizeof words);
  TRY(HIP(hipExtStreamGetCUMask, stream, sizeof words / sizeof *words, words));
  memcpy(units->mask, words, sizeof words);
  units->count = unit_set_mask_size(units);
  return ncclSuccess;
}

static ncclResult_t describe(struct device *device) {
  int cache_bytes = 0;
  TRY(HIP(hipDeviceGetAttribute, &cache_bytes, hipDeviceAttributeL2CacheSize, device->ordinal));
  device->cache_bytes = cache_bytes;
  // The hardware scheduler runs the queues of several processes at once.
  device->scheduler = 1;
  const char *queues = getenv("GPU_MAX_HW_QUEUES");
  device->hardware_queues = queues ? (int)strtol(queues, NULL, 10) : DEFAULT_HARDWARE_QUEUES;
  memset(device->units.mask, 0, sizeof device->units.mask);
  return read_unit_mask(NULL, &device->units);
}

static ncclResult_t equip(struct hip_device *device, hipModule_t module) {
  for (int i = 0; i < KERNEL_COUNT; i++) {
    TRY(HIP(hipModuleGetFunction, &device->kernels[i], module, kernel_names[i]));
  }
  TRY(HIP(hipStreamCreateWithFlags, &device->waiting_stream, hipStreamNonBlocking));
  return HIP(hipStreamCreateWithFlags, &device->own_stream, hipStreamNonBlocking);
}

static ncclResult_t load(struct hip_device *device) {
  ON_DEVICE(&device->common);
  TRY(describe(&device->common));
  hipModule_t module = NULL;
  const hipError_t error = hip_quietly(hip.hipModuleLoadData(&module, hip_kernel_image));
  if (error != hipSuccess) {
    return FAIL(ncclUnhandledCudaError,
                "cannot load the kernels on GPU %s: %s. They were built for %s",
                device->common.bus_id, hip.hipGetErrorString(error), PARTCCL_HIP_ARCHITECTURES);
  }
  const ncclResult_t result = equip(device, module);
  if (result != ncclSuccess) (void)hip.hipModuleUnload(module);
  return result;
}

static ncclResult_t create(const struct device *location, struct device **created) {
  struct hip_device *device = malloc(sizeof *device);
  if (!device) return FAIL_NO_MEMORY();
  *device = (struct hip_device){.common = *location};
  const ncclResult_t result = load(device);
  if (result == ncclSuccess) {
    *created = &device->common;
  } else {
    free(device);
  }
  return result;
}

static ncclResult_t resolve_stream(struct device *device, void *stream, struct queue *queue) {
  ON_DEVICE(device);
  // Not every function takes hipStreamLegacy for the NULL stream that it is.
  if ((uintptr_t)stream == LEGACY_STREAM) stream = NULL;
  *queue = (struct queue){.device = device,
                          .stream = stream,
                          .id = stream == hipStreamPerThread ? pthread_self() : (uintptr_t)stream,
                          .id_can_recur = true,
                          .belongs_to_thread = stream == hipStreamPerThread,
                          .units = device->units};
  if (!stream) return ncclSuccess;
  if (!queue->belongs_to_thread && hip.hipGetStreamDeviceId(stream) != device->ordinal) {
    return FAIL(ncclInvalidArgument, "the stream is not one of the communicator's device, %d",
                device->ordinal);
  }

  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  unsigned long long capture = 0;
  hipGraph_t graph = NULL;
  TRY(HIP(hipStreamGetCaptureInfo_v2, stream, &status, &capture, &graph, NULL, NULL));
  if (status == hipStreamCaptureStatusInvalidated) {
    return FAIL(ncclInvalidUsage, "the stream's capture has been invalidated by an earlier error");
  }
  if (status == hipStreamCaptureStatusActive) {
    queue->capture = capture + 1;
    queue->graph = graph;
  }
  return read_unit_mask(stream, &queue->units);
}

static ncclResult_t launch(const struct queue *queue, const struct kernel_launch *work) {
  ON_DEVICE(queue->device);
  void *arguments[] = {(void *)&work->args};
  return HIP(hipModuleLaunchKernel, as_hip(queue->device)->kernels[work->kernel], work->blocks,
             work->calls, 1, BLOCK_THREADS, 1, 1, 0, queue->stream, arguments, NULL);
}

static ncclResult_t copy(const struct queue *queue, void *to, const void *from, size_t bytes) {
  ON_DEVICE(queue->device);
  return HIP(hipMemcpyAsync, to, from, bytes, hipMemcpyDefault, queue->stream);
}

// Two threads' calls have no order, so one's copy could stand in the engine behind the other's,
// which waits for it. The first thread to ask keeps a device's engines.
static bool may_use_engines(struct hip_device *device) {
  pthread_t user = 0;
  return atomic_compare_exchange_strong(&device->engine_user, &user, pthread_self()) ||
         pthread_equal(user, pthread_self());
}

static ncclResult_t copy_by_engines(const struct queue *queue, const struct copy *copies,
                                    int count) {
  ON_DEVICE(queue->device);
  const hipMemcpyKind kind = may_use_engines((struct hip_device *)queue->device)
                                 ? (hipMemcpyKind)COPY_WITHOUT_COMPUTE_UNITS
                                 : hipMemcpyDefault;
  for (int i = 0; i < count; i++) {
    TRY(HIP(hipMemcpyAsync, copies[i].to, copies[i].from, copies[i].bytes, kind, queue->stream));
  }
  return ncclSuccess;
}

const struct backend hip_backend = {
    .kind = BACKEND_HIP,
    .start = hip_start,
    .count_devices = count_devices,
    .read_label = read_label,
    .locate = locate,
    .create = create,
    .resolve_stream = resolve_stream,
    .launch = launch,
    .copy = copy,
    .copy_by_engines = copy_by_engines,
    .engines_keep_order = true,
    // HIP's own stream operations are a kernel each, and escape a capture.
    .operate_flags = operate_flags_in_kernel,
    .memory = &hip_memory,
    .streams = &hip_streams,
};
