// The CUDA back end: contexts, kernels and launches.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/hash.h"
#include "device/cuda/cuda_device.h"
#include "kernels/images.h"

enum {
  DEFAULT_HARDWARE_QUEUES = 8,
  HARDWARE_QUEUES_UNDER_MPS = 2,
  SHARED_MEMORY_PERCENT = 40,  // enough for all the blocks that an SM holds
  FIRST_PTX_WITH_DEPENDENT_LAUNCH = 90
};

static ncclResult_t count_devices(int *count) {
  return CU(cuDeviceGetCount, count);
}

static ncclResult_t read_label(int ordinal, struct device_label *label) {
  CUuuid uuid;
  int major = 0;
  int minor = 0;
  TRY(CU(cuDeviceGetUuid, &uuid, ordinal));
  memcpy(label->uuid, uuid.bytes, sizeof label->uuid);
  TRY(CU(cuDeviceGetPCIBusId, label->bus_id, sizeof label->bus_id, ordinal));
  TRY(CU(cuDeviceGetName, label->name, sizeof label->name, ordinal));
  // The driver has no attribute for it, but names an instance as in "NVIDIA H100 MIG 1g.10gb".
  label->is_mig = strstr(label->name, " MIG ") != NULL;
  TRY(CU(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal));
  TRY(CU(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal));
  snprintf(label->architecture, sizeof label->architecture, "sm_%d", major * 10 + minor);
  return CU(cuDeviceGetAttribute, &label->units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, ordinal);
}

static ncclResult_t locate(int ordinal, struct device *location, uint64_t *green_context) {
  CUcontext context = NULL;
  if (ordinal == CURRENT_DEVICE) TRY(CU(cuCtxGetCurrent, &context));
  if (context) {
    CUgreenCtx green = NULL;
    TRY(CU(cuCtxGetDevice, &location->ordinal));
    TRY(CU(cuStreamGetCtx, NULL, &context, &green));
    if (green) TRY(cuda_green_context_id(green, green_context));
  } else {
    int count = 0;
    TRY(count_devices(&count));
    if (ordinal >= count) {
      return FAIL(ncclInvalidArgument, "there is no device %d, as %d are visible", ordinal, count);
    }
    // A thread that has chosen no device gets the first, as from the CUDA runtime.
    location->ordinal = ordinal == CURRENT_DEVICE ? 0 : ordinal;
    TRY(CU(cuDevicePrimaryCtxRetain, &context, location->ordinal));
  }
  unsigned long long id = 0;
  TRY(CU(cuCtxGetId, context, &id));
  location->context = context;
  location->context_id = id;
  return ncclSuccess;
}

static ncclResult_t describe(struct device *device) {
  const CUdevice gpu = device->ordinal;
  int cache_bytes = 0;
  int under_mps = 0;
  TRY(CU(cuDeviceGetAttribute, &cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, gpu));
  TRY(CU(cuDeviceGetAttribute, &under_mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, gpu));
  device->cache_bytes = cache_bytes;

  const char *pipe_directory = getenv("CUDA_MPS_PIPE_DIRECTORY");
  if (under_mps) device->scheduler = hash_text(pipe_directory ? pipe_directory : "/tmp/nvidia-mps");
  const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  device->hardware_queues = under_mps ? HARDWARE_QUEUES_UNDER_MPS : DEFAULT_HARDWARE_QUEUES;
  if (connections) device->hardware_queues = (int)strtol(connections, NULL, 10);
  return ncclSuccess;
}

// Loading a kernel at its first launch could wait for one that is spinning.
static ncclResult_t load_kernel(CUmodule module, const char *name, CUfunction *kernel) {
  TRY(CU(cuModuleGetFunction, kernel, module, name));
  // An SM divides its cache anew only when it is empty. If our kernels asked for different shares,
  // one that waits would keep the others off its SMs.
  TRY(CU(cuFuncSetAttribute, *kernel, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
         SHARED_MEMORY_PERCENT));
  return CU(cuFuncLoad, *kernel);
}

static ncclResult_t equip(struct cuda_device *device, CUmodule module) {
  for (int i = 0; i < KERNEL_COUNT; i++) {
    TRY(load_kernel(module, kernel_names[i], &device->kernels[i]));
  }
  TRY(load_kernel(module, "partccl_survey", &device->survey_kernel));
  int ptx = 0;
  TRY(CU(cuFuncGetAttribute, &ptx, CU_FUNC_ATTRIBUTE_PTX_VERSION, device->kernels[0]));
  device->kernels_await_predecessor = ptx >= FIRST_PTX_WITH_DEPENDENT_LAUNCH;
  TRY(CU(cuCtxGetStreamPriorityRange, NULL, &device->greatest_priority));
  TRY(CU(cuStreamCreate, &device->own_stream, CU_STREAM_NON_BLOCKING));
  return CU(cuMemHostAlloc, (void **)&device->survey_marks, SURVEY_UNITS, 0);
}

static ncclResult_t load(struct cuda_device *device) {
  IN_CONTEXT(device->common.context);
  TRY(describe(&device->common));
  CUmodule module = NULL;
  const CUresult error = cuda.cuModuleLoadData(&module, cuda_kernel_image);
  if (error != CUDA_SUCCESS) {
    return FAIL(ncclUnhandledCudaError,
                "cannot load the kernels on GPU %s: %s. They were built for SM versions %s",
                device->common.bus_id, cuda_error_text(error), PARTCCL_CUDA_ARCHITECTURES);
  }
  const ncclResult_t result = equip(device, module);
  if (result != ncclSuccess) cuda.cuModuleUnload(module);
  return result;
}

static ncclResult_t create(const struct device *location, struct device **created) {
  struct cuda_device *device = malloc(sizeof *device);
  if (!device) return FAIL_NO_MEMORY();
  *device = (struct cuda_device){.common = *location, .survey_mutex = PTHREAD_MUTEX_INITIALIZER};
  const ncclResult_t result = load(device);
  if (result == ncclSuccess) {
    *created = &device->common;
  } else {
    free(device);
  }
  return result;
}

// The default streams are those of the current context if it is on the device, which makes them
// those of a green context if one is current. Else they are the device's own.
static CUcontext context_of_default_streams(const struct device *device) {
  CUcontext current = NULL;
  CUcontext regular = NULL;
  CUgreenCtx green = NULL;
  cuda.cuCtxGetCurrent(&current);
  if (current) cuda.cuStreamGetCtx(NULL, &regular, &green);
  return regular == device->context ? current : device->context;
}

static ncclResult_t resolve_stream(struct device *device, void *stream, struct queue *queue) {
  const bool per_thread = stream == CU_STREAM_PER_THREAD;
  const bool is_default = !stream || stream == CU_STREAM_LEGACY || per_thread;
  *queue = (struct queue){.device = device,
                          .stream = stream,
                          .context = is_default ? context_of_default_streams(device) : NULL,
                          .belongs_to_thread = per_thread,
                          .units = device->units};
  IN_CONTEXT(queue->context);
  CUcontext context = NULL;
  CUgreenCtx green = NULL;
  TRY(CU(cuStreamGetCtx, stream, &context, &green));
  if (context != device->context) {
    return FAIL(ncclInvalidArgument,
                "the stream belongs to another device or context than the communicator, which is "
                "on device %d",
                device->ordinal);
  }

  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = NULL;
  TRY(CU(cuStreamGetCaptureInfo, stream, &status, &capture, &graph, NULL, NULL, NULL));
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    return FAIL(ncclInvalidUsage, "the stream's capture has been invalidated by an earlier error");
  }
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    queue->capture = capture + 1;
    queue->graph = graph;
    // cuStreamGetId is not among the calls that a capture allows.
    queue->id = (uintptr_t)stream;
  } else {
    unsigned long long id = 0;
    TRY(CU(cuStreamGetId, stream, &id));
    queue->id = id;
  }
  if (!green) return ncclSuccess;
  return cuda_green_context_units((struct cuda_device *)device, green, &queue->units);
}

static ncclResult_t launch(const struct queue *queue, const struct kernel_launch *work) {
  IN_CONTEXT(queue->context);
  const struct cuda_device *device = as_cuda(queue->device);
  CUlaunchAttribute attributes[2];
  unsigned count = 0;
  if (work->may_start_early && device->kernels_await_predecessor) {
    attributes[count++] =
        (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                            .value.programmaticStreamSerializationAllowed = 1};
  }
  if (work->is_urgent) {
    attributes[count++] = (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PRIORITY,
                                              .value.priority = device->greatest_priority};
  }
  const CUlaunchConfig shape = {
      work->blocks,        work->calls,      1, BLOCK_THREADS, 1, 1, .hStream = queue->stream,
      .attrs = attributes, .numAttrs = count};
  // Passing only the arguments in use saves a microsecond.
  size_t bytes = work->used_bytes;
  void *arguments[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)&work->args,
                       CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes, CU_LAUNCH_PARAM_END};
  return CU(cuLaunchKernelEx, &shape, device->kernels[work->kernel], NULL, arguments);
}

static ncclResult_t copy(const struct queue *queue, void *to, const void *from, size_t bytes) {
  IN_CONTEXT(cuda_context_for(queue));
  return CU(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, queue->stream);
}

const struct backend cuda_backend = {
    .kind = BACKEND_CUDA,
    .start = cuda_start,
    .count_devices = count_devices,
    .read_label = read_label,
    .locate = locate,
    .create = create,
    .resolve_stream = resolve_stream,
    .launch = launch,
    .copy = copy,
    .copy_by_engines = cuda_copy_by_engines,
    .engines_need_host_memory = true,
    .operate_flags = cuda_operate_flags,
    .memory = &cuda_memory,
    .streams = &cuda_streams,
};
