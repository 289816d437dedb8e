// Events and graph nodes on HIP.
#include <stdlib.h>

#include "device/hip/runtime.h"

struct event {
  hipEvent_t handle;
  _Atomic(hipStream_t) last_stream;  // that it was recorded in
};

static ncclResult_t synchronize(const struct device *device) {
  ON_DEVICE(device);
  return hip_check(hip.hipDeviceSynchronize(), "hipDeviceSynchronize", __FILE_NAME__, __LINE__);
}

static ncclResult_t create_event(const struct device *device, struct event **event) {
  ON_DEVICE(device);
  struct event *created = calloc(1, sizeof *created);
  if (!created) return FAIL_NO_MEMORY();
  const ncclResult_t result = HIP(hipEventCreateWithFlags, &created->handle, hipEventDisableTiming);
  if (result == ncclSuccess) {
    *event = created;
  } else {
    free(created);
  }
  return result;
}

static void destroy_event(const struct device *device, struct event *event) {
  ON_DEVICE(device);
  (void)hip_quietly(hip.hipEventDestroy(event->handle));
  free(event);
}

// A stream that has been destroyed gives an error.
static bool is_being_captured(hipStream_t stream) {
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  if (!stream) return false;
  (void)hip_quietly(hip.hipStreamGetCaptureInfo_v2(stream, &status, NULL, NULL, NULL, NULL));
  return status == hipStreamCaptureStatusActive;
}

static ncclResult_t query_event(const struct device *device, struct event *event) {
  ON_DEVICE(device);
  // The query would invalidate the capture, even though the event was recorded before it began.
  if (is_being_captured(event->last_stream)) return ncclInProgress;
  const hipError_t error = hip_quietly(hip.hipEventQuery(event->handle));
  if (error == hipErrorNotReady) return ncclInProgress;
  return hip_check(error, "hipEventQuery", __FILE_NAME__, __LINE__);
}

// HIP waits for a stream's work when it is destroyed, which rules out a stream for the occasion.
static ncclResult_t copy_event(const struct device *device, struct event *event,
                               struct event *copy) {
  ON_DEVICE(device);
  hipStream_t stream = as_hip(device)->waiting_stream;
  TRY(HIP(hipStreamWaitEvent, stream, event->handle, 0));
  return HIP(hipEventRecord, copy->handle, stream);
}

static ncclResult_t record(const struct queue *queue, struct event *event) {
  ON_DEVICE(queue->device);
  event->last_stream = queue->stream;
  return HIP(hipEventRecord, event->handle, queue->stream);
}

static ncclResult_t record_foreign(const struct queue *queue, void *event) {
  ON_DEVICE(queue->device);
  return HIP(hipEventRecord, event, queue->stream);
}

static ncclResult_t await_event(const struct queue *queue, struct event *event) {
  ON_DEVICE(queue->device);
  return HIP(hipStreamWaitEvent, queue->stream, event->handle, 0);
}

static ncclResult_t add_event_node(const struct queue *queue, struct event *event, bool records,
                                   struct graph_node **node) {
  ON_DEVICE(queue->device);
  hipGraphNode_t *added = (hipGraphNode_t *)node;
  return records ? HIP(hipGraphAddEventRecordNode, added, queue->graph, NULL, 0, event->handle)
                 : HIP(hipGraphAddEventWaitNode, added, queue->graph, NULL, 0, event->handle);
}

static ncclResult_t set_edge(const struct queue *queue, struct graph_node *from,
                             struct graph_node *to, bool present) {
  const hipGraphNode_t ends[] = {(hipGraphNode_t)from, (hipGraphNode_t)to};
  return present ? HIP(hipGraphAddDependencies, queue->graph, &ends[0], &ends[1], 1)
                 : HIP(hipGraphRemoveDependencies, queue->graph, &ends[0], &ends[1], 1);
}

static ncclResult_t await_node(const struct queue *queue, struct graph_node *node) {
  ON_DEVICE(queue->device);
  hipGraphNode_t awaited = (hipGraphNode_t)node;
  return HIP(hipStreamUpdateCaptureDependencies, queue->stream, &awaited, 1,
             hipStreamAddCaptureDependencies);
}

static ncclResult_t last_node(const struct queue *queue, struct graph_node **node) {
  ON_DEVICE(queue->device);
  hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
  const hipGraphNode_t *nodes = NULL;
  size_t count = 0;
  TRY(HIP(hipStreamGetCaptureInfo_v2, queue->stream, &status, NULL, NULL, &nodes, &count));
  if (status != hipStreamCaptureStatusActive) {
    return FAIL(ncclInvalidUsage, "the stream's capture ended during a call");
  }
  if (count == 1) {
    *node = (struct graph_node *)nodes[0];
    return ncclSuccess;
  }
  TRY(HIP(hipGraphAddEmptyNode, (hipGraphNode_t *)node, queue->graph, nodes, count));
  return await_node(queue, *node);
}

const struct stream_operations hip_streams = {
    .synchronize = synchronize,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .query_event = query_event,
    .copy_event = copy_event,
    .record = record,
    .record_foreign = record_foreign,
    .await_event = await_event,
    .add_event_node = add_event_node,
    .set_edge = set_edge,
    .await_node = await_node,
    .last_node = last_node,
};
