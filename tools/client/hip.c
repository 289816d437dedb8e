// The client on the HIP runtime. Streams, events and graphs are the runtime's own handles.
#include "hip_driver.h"

static bool device_count(int *count) {
  return HIP(hipGetDeviceCount, count);
}

static bool device_describe(int device, struct client_device_info *info) {
  return HIP(hipDeviceGetName, info->name, sizeof info->name, device) &&
         HIP(hipDeviceGetPCIBusId, info->bus_id, sizeof info->bus_id, device) &&
         HIP(hipDeviceGetAttribute, &info->compute_units, hipDeviceAttributeMultiprocessorCount,
             device);
}

static bool device_select(int device) {
  return HIP(hipSetDevice, device);
}

static bool free_memory(size_t *bytes) {
  size_t total;
  return HIP(hipMemGetInfo, bytes, &total);
}

static bool stream_create(client_stream *stream) {
  hipStream_t made;
  if (!HIP(hipStreamCreateWithFlags, &made, hipStreamNonBlocking)) return false;
  *stream = (client_stream)made;
  return true;
}

static bool stream_destroy(client_stream stream) {
  return HIP(hipStreamDestroy, (hipStream_t)stream);
}

static bool stream_synchronize(client_stream stream) {
  return HIP(hipStreamSynchronize, (hipStream_t)stream);
}

static bool stream_query(client_stream stream, bool *idle) {
  const hipError_t result = client_hip_driver.hipStreamQuery((hipStream_t)stream);
  *idle = result == hipSuccess;
  return result == hipErrorNotReady || client_hip_succeeded(result, "hipStreamQuery");
}

// The mapping keeps the memory alive.
static bool map_segment(const struct client_hip_allocation *wanted, char *address, size_t bytes) {
  const hipMemAccessDesc access = {.location = wanted->location,
                                   .flags = hipMemAccessFlagsProtReadWrite};
  hipMemGenericAllocationHandle_t handle;
  if (!HIP(hipMemCreate, &handle, bytes, (const hipMemAllocationProp *)wanted, 0)) return false;
  const bool mapped = HIP(hipMemMap, address, bytes, 0, handle, 0);
  client_hip_driver.hipMemRelease(handle);
  if (mapped && HIP(hipMemSetAccess, address, bytes, &access, 1)) return true;
  if (mapped) client_hip_driver.hipMemUnmap(address, bytes);
  return false;
}

static bool release_virtual(const struct client_buffer *buffer, size_t mapped) {
  const size_t segment = client_segment_size(buffer);
  for (size_t done = 0; done < mapped; done += segment) {
    if (!HIP(hipMemUnmap, (char *)buffer->data + done, segment)) return false;
  }
  return HIP(hipMemAddressFree, buffer->data, buffer->bytes);
}

static bool allocate_virtual(struct client_buffer *buffer) {
  struct client_hip_allocation wanted = {.type = hipMemAllocationTypePinned,
                                         .location.type = hipMemLocationTypeDevice};
  if (buffer->kind != CLIENT_MEMORY_VIRTUAL)
    wanted.handle_type = hipMemHandleTypePosixFileDescriptor;
  size_t granule;
  if (!HIP(hipGetDevice, &wanted.location.id) ||
      !HIP(hipMemGetAllocationGranularity, &granule, (const hipMemAllocationProp *)&wanted,
           hipMemAllocationGranularityMinimum)) {
    return false;
  }
  if (buffer->kind == CLIENT_MEMORY_SEGMENTS) granule = CLIENT_SEGMENT_BYTES;
  buffer->bytes = client_allocation_size(buffer->bytes, granule);
  if (!HIP(hipMemAddressReserve, &buffer->data, buffer->bytes, granule, NULL, 0)) return false;
  const size_t segment = client_segment_size(buffer);
  size_t done = 0;
  while (done < buffer->bytes && map_segment(&wanted, (char *)buffer->data + done, segment)) {
    done += segment;
  }
  if (done < buffer->bytes) release_virtual(buffer, done);
  return done == buffer->bytes;
}

static bool allocate(enum client_memory kind, size_t bytes, client_stream stream,
                     struct client_buffer *buffer) {
  *buffer = (struct client_buffer){.bytes = client_allocation_size(bytes, 1), .kind = kind};
  switch (kind) {
    case CLIENT_MEMORY_PINNED:
      return HIP(hipHostMalloc, &buffer->data, buffer->bytes,
                 hipHostMallocPortable | hipHostMallocMapped);
    case CLIENT_MEMORY_PLAIN:
      return HIP(hipMalloc, &buffer->data, buffer->bytes);
    case CLIENT_MEMORY_POOL:
      return HIP(hipMallocAsync, &buffer->data, buffer->bytes, (hipStream_t)stream);
    default:
      return allocate_virtual(buffer);
  }
}

static bool release(const struct client_buffer *buffer, client_stream stream) {
  switch (buffer->kind) {
    case CLIENT_MEMORY_PINNED:
      return HIP(hipHostFree, buffer->data);
    case CLIENT_MEMORY_PLAIN:
      return HIP(hipFree, buffer->data);
    case CLIENT_MEMORY_POOL:
      return HIP(hipFreeAsync, buffer->data, (hipStream_t)stream);
    default:
      return release_virtual(buffer, buffer->bytes);
  }
}

static bool copy(void *to, const void *from, size_t bytes, client_stream stream) {
  return bytes == 0 || HIP(hipMemcpyAsync, to, from, bytes, hipMemcpyDefault, (hipStream_t)stream);
}

static bool fill(void *to, unsigned char value, size_t bytes, client_stream stream) {
  return bytes == 0 || HIP(hipMemsetAsync, to, value, bytes, (hipStream_t)stream);
}

static bool event_create(struct client_event **event) {
  hipEvent_t made;
  if (!HIP(hipEventCreate, &made)) return false;
  *event = (struct client_event *)made;
  return true;
}

static bool event_destroy(struct client_event *event) {
  return HIP(hipEventDestroy, (hipEvent_t)event);
}

static bool event_record(struct client_event *event, client_stream stream) {
  return HIP(hipEventRecord, (hipEvent_t)event, (hipStream_t)stream);
}

static bool stream_wait_event(client_stream stream, struct client_event *event) {
  return HIP(hipStreamWaitEvent, (hipStream_t)stream, (hipEvent_t)event, 0);
}

static bool event_elapsed(struct client_event *start, struct client_event *end, double *seconds) {
  float milliseconds;
  if (!HIP(hipEventElapsedTime, &milliseconds, (hipEvent_t)start, (hipEvent_t)end)) return false;
  *seconds = milliseconds * 1e-3;
  return true;
}

static bool capture_begin(client_stream stream, enum client_capture mode) {
  return HIP(hipStreamBeginCapture, (hipStream_t)stream,
             mode == CLIENT_CAPTURE_RELAXED ? hipStreamCaptureModeRelaxed
                                            : hipStreamCaptureModeThreadLocal);
}

static bool instantiate(hipGraph_t captured, client_stream stream, struct client_graph **graph) {
  hipGraphExec_t executable;
  if (!HIP(hipGraphInstantiate, &executable, captured, NULL, NULL, 0)) return false;
  if (!HIP(hipGraphUpload, executable, (hipStream_t)stream)) {
    client_hip_driver.hipGraphExecDestroy(executable);
    return false;
  }
  *graph = (struct client_graph *)executable;
  return true;
}

static bool capture_end(client_stream stream, struct client_graph **graph) {
  hipGraph_t captured;
  if (!HIP(hipStreamEndCapture, (hipStream_t)stream, &captured)) return false;
  // Captures that this thread still has open would forbid the rest.
  hipStreamCaptureMode mode = hipStreamCaptureModeRelaxed;
  client_hip_driver.hipThreadExchangeStreamCaptureMode(&mode);
  const bool instantiated = instantiate(captured, stream, graph);
  client_hip_driver.hipGraphDestroy(captured);
  client_hip_driver.hipThreadExchangeStreamCaptureMode(&mode);
  return instantiated;
}

static bool graph_launch(struct client_graph *graph, client_stream stream) {
  return HIP(hipGraphLaunch, (hipGraphExec_t)graph, (hipStream_t)stream);
}

static bool graph_destroy(struct client_graph *graph) {
  return HIP(hipGraphExecDestroy, (hipGraphExec_t)graph);
}

const struct client client_hip = {
    .kind = CLIENT_HIP,
    .name = "hip",
    .device_count = device_count,
    .device_describe = device_describe,
    .device_select = device_select,
    .free_memory = free_memory,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_query = stream_query,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .fill = fill,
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
