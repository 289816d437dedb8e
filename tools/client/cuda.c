// The client on the CUDA driver API. Partitions, events and graphs are the driver's own handles.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

#include "cuda_driver.h"

enum { MAX_DEVICES = 128, SM_GROUP = 8 };

static bool device_count(int *count) {
  return CU(cuDeviceGetCount, count);
}

static bool device_describe(int ordinal, struct client_device_info *info) {
  CUdevice device;
  return CU(cuDeviceGet, &device, ordinal) &&
         CU(cuDeviceGetName, info->name, sizeof info->name, device) &&
         CU(cuDeviceGetPCIBusId, info->bus_id, sizeof info->bus_id, device) &&
         CU(cuDeviceGetAttribute, &info->compute_units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            device);
}

// Like the CUDA runtime, this keeps a primary context until the process ends.
static bool device_select(int ordinal) {
  static _Atomic(CUcontext) retained[MAX_DEVICES];
  if (ordinal < 0 || ordinal >= MAX_DEVICES) return client_fail("there is no device %d", ordinal);
  CUcontext context = retained[ordinal];
  if (!context) {
    CUdevice device;
    if (!CU(cuDeviceGet, &device, ordinal) || !CU(cuDevicePrimaryCtxRetain, &context, device)) {
      return false;
    }
    retained[ordinal] = context;
  }
  return CU(cuCtxSetCurrent, context);
}

static bool free_memory(size_t *bytes) {
  size_t total;
  return CU(cuMemGetInfo, bytes, &total);
}

static bool try_split(const CUdevResource *whole, unsigned count, unsigned sms, unsigned flags,
                      CUdevResource *groups) {
  unsigned made = count;
  CUdevResource rest = {0};
  return CU(cuDevSmResourceSplitByCount, groups, &made, whole, &rest, flags, sms) && made == count;
}

// Groups that keep thread-block clusters possible come first, but a GPU's uneven layout often
// yields too few of them.
static bool split_evenly(CUdevice device, unsigned count, CUdevResource *groups) {
  CUdevResource whole = {0};
  if (!CU(cuDeviceGetDevResource, device, &whole, CU_DEV_RESOURCE_TYPE_SM)) return false;
  const unsigned share = whole.sm.smCount / count;
  for (unsigned sms = share < SM_GROUP ? share : share - (share % SM_GROUP); sms > 0; sms--) {
    if (try_split(&whole, count, sms, 0, groups) ||
        try_split(&whole, count, sms, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, groups)) {
      return true;
    }
  }
  return client_fail("cannot cut %u SMs into %u green contexts", whole.sm.smCount, count);
}

static bool partition_create(CUdevice device, CUdevResource *group,
                             struct client_partition **partition) {
  CUdevResourceDesc description;
  CUgreenCtx green;
  if (!CU(cuDevResourceGenerateDesc, &description, group, 1) ||
      !CU(cuGreenCtxCreate, &green, description, device, CU_GREEN_CTX_DEFAULT_STREAM)) {
    return false;
  }
  *partition = (struct client_partition *)green;
  return true;
}

static bool partitions_create(int ordinal, int count, enum client_split split,
                              struct client_partition **partitions, int *compute_units) {
  CUdevice device;
  if (count < 1) return client_fail("cannot make %d green contexts", count);
  if (!device_select(ordinal) || !CU(cuDeviceGet, &device, ordinal)) return false;
  CUdevResource *groups = calloc((size_t)count, sizeof *groups);
  if (!groups) return client_fail("out of memory for %d green contexts", count);
  int made = 0;
  if (split_evenly(device, (unsigned)count, groups)) {
    *compute_units = (int)groups->sm.smCount;
    const int step = split == CLIENT_SPLIT_OVERLAPPING ? 0 : 1;
    CUdevResource *group = groups;
    for (; made < count && partition_create(device, group, &partitions[made]); group += step)
      made++;
  }
  free(groups);
  if (made == count) return true;
  while (made > 0) client_cuda_driver.cuGreenCtxDestroy((CUgreenCtx)partitions[--made]);
  return false;
}

static bool partition_select(struct client_partition *partition) {
  CUcontext context;
  return CU(cuCtxFromGreenCtx, &context, (CUgreenCtx)partition) && CU(cuCtxSetCurrent, context);
}

static bool partition_stream_create(struct client_partition *partition, client_stream *stream) {
  return CU(cuGreenCtxStreamCreate, stream, (CUgreenCtx)partition, CU_STREAM_NON_BLOCKING, 0);
}

static bool partition_destroy(struct client_partition *partition) {
  return CU(cuGreenCtxDestroy, (CUgreenCtx)partition);
}

static bool stream_create(client_stream *stream) {
  return CU(cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
}

static bool stream_destroy(client_stream stream) {
  return CU(cuStreamDestroy, stream);
}

static bool stream_synchronize(client_stream stream) {
  return CU(cuStreamSynchronize, stream);
}

static bool stream_query(client_stream stream, bool *idle) {
  const CUresult result = client_cuda_driver.cuStreamQuery(stream);
  *idle = result == CUDA_SUCCESS;
  return result == CUDA_ERROR_NOT_READY || client_cuda_succeeded(result, "cuStreamQuery");
}

// The mapping keeps the memory alive.
static bool map_segment(const CUmemAllocationProp *properties, CUdeviceptr address, size_t bytes) {
  const CUmemAccessDesc access = {.location = properties->location,
                                  .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle handle;
  if (!CU(cuMemCreate, &handle, bytes, properties, 0)) return false;
  const bool mapped = CU(cuMemMap, address, bytes, 0, handle, 0);
  client_cuda_driver.cuMemRelease(handle);
  if (mapped && CU(cuMemSetAccess, address, bytes, &access, 1)) return true;
  if (mapped) client_cuda_driver.cuMemUnmap(address, bytes);
  return false;
}

static bool release_virtual(const struct client_buffer *buffer, CUdeviceptr address,
                            size_t mapped) {
  const size_t segment = client_segment_size(buffer);
  for (size_t done = 0; done < mapped; done += segment) {
    if (!CU(cuMemUnmap, address + done, segment)) return false;
  }
  return CU(cuMemAddressFree, address, buffer->bytes);
}

static bool allocate_virtual(struct client_buffer *buffer, CUdeviceptr *address) {
  CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                    .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
  if (buffer->kind != CLIENT_MEMORY_VIRTUAL) {
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  }
  size_t granule;
  if (!CU(cuCtxGetDevice, &properties.location.id) ||
      !CU(cuMemGetAllocationGranularity, &granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM)) {
    return false;
  }
  if (buffer->kind == CLIENT_MEMORY_SEGMENTS) granule = CLIENT_SEGMENT_BYTES;
  buffer->bytes = client_allocation_size(buffer->bytes, granule);
  if (!CU(cuMemAddressReserve, address, buffer->bytes, granule, 0, 0)) return false;
  const size_t segment = client_segment_size(buffer);
  size_t done = 0;
  while (done < buffer->bytes && map_segment(&properties, *address + done, segment))
    done += segment;
  if (done < buffer->bytes) release_virtual(buffer, *address, done);
  return done == buffer->bytes;
}

static bool allocate(enum client_memory kind, size_t bytes, client_stream stream,
                     struct client_buffer *buffer) {
  *buffer = (struct client_buffer){.bytes = client_allocation_size(bytes, 1), .kind = kind};
  CUdeviceptr address = 0;
  bool done;
  switch (kind) {
    case CLIENT_MEMORY_PINNED:
      return CU(cuMemHostAlloc, &buffer->data, buffer->bytes,
                CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    case CLIENT_MEMORY_PLAIN:
      done = CU(cuMemAlloc, &address, buffer->bytes);
      break;
    case CLIENT_MEMORY_POOL:
      done = CU(cuMemAllocAsync, &address, buffer->bytes, stream);
      break;
    default:
      done = allocate_virtual(buffer, &address);
  }
  buffer->data = (void *)(uintptr_t)address;  // NOLINT(performance-no-int-to-ptr)
  return done;
}

static bool release(const struct client_buffer *buffer, client_stream stream) {
  const CUdeviceptr address = (uintptr_t)buffer->data;
  switch (buffer->kind) {
    case CLIENT_MEMORY_PINNED:
      return CU(cuMemFreeHost, buffer->data);
    case CLIENT_MEMORY_PLAIN:
      return CU(cuMemFree, address);
    case CLIENT_MEMORY_POOL:
      return CU(cuMemFreeAsync, address, stream);
    default:
      return release_virtual(buffer, address, buffer->bytes);
  }
}

static bool copy(void *to, const void *from, size_t bytes, client_stream stream) {
  return bytes == 0 || CU(cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, bytes, stream);
}

static bool fill(void *to, unsigned char value, size_t bytes, client_stream stream) {
  return bytes == 0 || CU(cuMemsetD8Async, (uintptr_t)to, value, bytes, stream);
}

// It serves every context, and stays until the process ends.
static CUkernel empty_kernel;
static CUresult empty_kernel_result;

static void load_empty_kernel(void) {
  static const char ptx[] =
      ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n";
  CUlibrary library;
  empty_kernel_result =
      client_cuda_driver.cuLibraryLoadData(&library, ptx, NULL, NULL, 0, NULL, NULL, 0);
  if (empty_kernel_result != CUDA_SUCCESS) return;
  empty_kernel_result = client_cuda_driver.cuLibraryGetKernel(&empty_kernel, library, "empty");
}

static bool launch_empty_kernel(client_stream stream) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_empty_kernel);
  return client_cuda_succeeded(empty_kernel_result, "loading the empty kernel") &&
         CU(cuLaunchKernel, (CUfunction)empty_kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

static bool event_create(struct client_event **event) {
  CUevent made;
  if (!CU(cuEventCreate, &made, CU_EVENT_DEFAULT)) return false;
  *event = (struct client_event *)made;
  return true;
}

static bool event_destroy(struct client_event *event) {
  return CU(cuEventDestroy, (CUevent)event);
}

static bool event_record(struct client_event *event, client_stream stream) {
  return CU(cuEventRecord, (CUevent)event, stream);
}

static bool stream_wait_event(client_stream stream, struct client_event *event) {
  return CU(cuStreamWaitEvent, stream, (CUevent)event, CU_EVENT_WAIT_DEFAULT);
}

static bool event_elapsed(struct client_event *start, struct client_event *end, double *seconds) {
  float milliseconds;
  if (!CU(cuEventElapsedTime, &milliseconds, (CUevent)start, (CUevent)end)) return false;
  *seconds = milliseconds * 1e-3;
  return true;
}

static bool capture_begin(client_stream stream, enum client_capture mode) {
  return CU(cuStreamBeginCapture, stream,
            mode == CLIENT_CAPTURE_RELAXED ? CU_STREAM_CAPTURE_MODE_RELAXED
                                           : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
}

static bool instantiate(CUgraph captured, client_stream stream, struct client_graph **graph) {
  CUgraphExec executable;
  if (!CU(cuGraphInstantiateWithFlags, &executable, captured, 0)) return false;
  if (!CU(cuGraphUpload, executable, stream)) {
    client_cuda_driver.cuGraphExecDestroy(executable);
    return false;
  }
  *graph = (struct client_graph *)executable;
  return true;
}

static bool capture_end(client_stream stream, struct client_graph **graph) {
  CUgraph captured;
  if (!CU(cuStreamEndCapture, stream, &captured)) return false;
  // Captures that this thread still has open would forbid the rest.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  client_cuda_driver.cuThreadExchangeStreamCaptureMode(&mode);
  const bool instantiated = instantiate(captured, stream, graph);
  client_cuda_driver.cuGraphDestroy(captured);
  client_cuda_driver.cuThreadExchangeStreamCaptureMode(&mode);
  return instantiated;
}

static bool graph_launch(struct client_graph *graph, client_stream stream) {
  return CU(cuGraphLaunch, (CUgraphExec)graph, stream);
}

static bool graph_destroy(struct client_graph *graph) {
  return CU(cuGraphExecDestroy, (CUgraphExec)graph);
}

const struct client client_cuda = {
    .kind = CLIENT_CUDA,
    .name = "cuda",
    .device_count = device_count,
    .device_describe = device_describe,
    .device_select = device_select,
    .free_memory = free_memory,
    .partitions_create = partitions_create,
    .partition_select = partition_select,
    .partition_stream_create = partition_stream_create,
    .partition_destroy = partition_destroy,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_query = stream_query,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .fill = fill,
    .launch_empty_kernel = launch_empty_kernel,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .stream_wait_event = stream_wait_event,
    .event_elapsed = event_elapsed,
    .capture_begin = capture_begin,
    .capture_end = capture_end,
    .graph_launch = graph_launch,
    .graph_destroy = graph_destroy,
};
