// Events, stream waits and graph nodes on CUDA.
#include "device/cuda/cuda_device.h"

static ncclResult_t synchronize(const struct device *device) {
  IN_CONTEXT(device->context);
  return cuda_check(cuda.cuCtxSynchronize(), "cuCtxSynchronize", __FILE_NAME__, __LINE__);
}

static ncclResult_t create_event(const struct device *device, struct event **event) {
  IN_CONTEXT(device->context);
  return CU(cuEventCreate, (CUevent *)event, CU_EVENT_DISABLE_TIMING);
}

static void destroy_event(const struct device *device, struct event *event) {
  IN_CONTEXT(device->context);
  cuda.cuEventDestroy((CUevent)event);
}

static ncclResult_t query_event(const struct device *device, struct event *event) {
  IN_CONTEXT(device->context);
  const CUresult error = cuda.cuEventQuery((CUevent)event);
  if (error == CUDA_ERROR_NOT_READY) return ncclInProgress;
  return cuda_check(error, "cuEventQuery", __FILE_NAME__, __LINE__);
}

static ncclResult_t copy_event(const struct device *device, struct event *event,
                               struct event *copy) {
  IN_CONTEXT(device->context);
  CUstream stream = NULL;
  TRY(CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
  ncclResult_t result = CU(cuStreamWaitEvent, stream, (CUevent)event, 0);
  if (result == ncclSuccess) result = CU(cuEventRecord, (CUevent)copy, stream);
  cuda.cuStreamDestroy(stream);
  return result;
}

static ncclResult_t record(const struct queue *queue, struct event *event) {
  IN_CONTEXT(queue->context);
  return CU(cuEventRecord, (CUevent)event, queue->stream);
}

static ncclResult_t record_foreign(const struct queue *queue, void *event) {
  return record(queue, event);
}

static ncclResult_t await_event(const struct queue *queue, struct event *event) {
  IN_CONTEXT(queue->context);
  return CU(cuStreamWaitEvent, queue->stream, (CUevent)event, 0);
}

static ncclResult_t await_gate(const struct queue *queue, const uint32_t *gate) {
  IN_CONTEXT(cuda_context_for(queue));
  return CU(cuStreamWaitValue32, queue->stream, (CUdeviceptr)gate, 1, CU_STREAM_WAIT_VALUE_EQ);
}

static ncclResult_t add_event_node(const struct queue *queue, struct event *event, bool records,
                                   struct graph_node **node) {
  IN_CONTEXT(cuda_context_for(queue));
  CUgraphNode *added = (CUgraphNode *)node;
  return records ? CU(cuGraphAddEventRecordNode, added, queue->graph, NULL, 0, (CUevent)event)
                 : CU(cuGraphAddEventWaitNode, added, queue->graph, NULL, 0, (CUevent)event);
}

static ncclResult_t set_edge(const struct queue *queue, struct graph_node *from,
                             struct graph_node *to, bool present) {
  const CUgraphNode ends[] = {(CUgraphNode)from, (CUgraphNode)to};
  return present ? CU(cuGraphAddDependencies, queue->graph, &ends[0], &ends[1], NULL, 1)
                 : CU(cuGraphRemoveDependencies, queue->graph, &ends[0], &ends[1], NULL, 1);
}

static ncclResult_t await_node(const struct queue *queue, struct graph_node *node) {
  IN_CONTEXT(queue->context);
  CUgraphNode awaited = (CUgraphNode)node;
  return CU(cuStreamUpdateCaptureDependencies, queue->stream, &awaited, NULL, 1,
            CU_STREAM_ADD_CAPTURE_DEPENDENCIES);
}

ncclResult_t cuda_capture_tail(const struct queue *queue, const CUgraphNode **nodes,
                               size_t *count) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphEdgeData *edges = NULL;
  TRY(CU(cuStreamGetCaptureInfo, queue->stream, &status, NULL, NULL, nodes, &edges, count));
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) return ncclSuccess;
  return FAIL(ncclInvalidUsage, "the stream's capture ended during a call");
}

static ncclResult_t last_node(const struct queue *queue, struct graph_node **node) {
  IN_CONTEXT(cuda_context_for(queue));
  const CUgraphNode *nodes = NULL;
  size_t count = 0;
  TRY(cuda_capture_tail(queue, &nodes, &count));
  if (count == 1) {
    *node = (struct graph_node *)nodes[0];
    return ncclSuccess;
  }
  TRY(CU(cuGraphAddEmptyNode, (CUgraphNode *)node, queue->graph, nodes, count));
  return await_node(queue, *node);
}

static bool await_graph_end(const struct queue *queue, void (*notify)(void *), void *argument) {
  IN_CONTEXT(cuda_context_for(queue));
  CUuserObject object = NULL;
  if (cuda.cuUserObjectCreate(&object, argument, notify, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) !=
      CUDA_SUCCESS) {
    notify(argument);
    return false;
  }
  const CUresult error =
      cuda.cuGraphRetainUserObject(queue->graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  if (error != CUDA_SUCCESS) cuda.cuUserObjectRelease(object, 1);
  return error == CUDA_SUCCESS;
}

const struct stream_operations cuda_streams = {
    .synchronize = synchronize,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .query_event = query_event,
    .copy_event = copy_event,
    .record = record,
    .record_foreign = record_foreign,
    .await_event = await_event,
    .await_gate = await_gate,
    .add_event_node = add_event_node,
    .set_edge = set_edge,
    .await_node = await_node,
    .last_node = last_node,
    .await_graph_end = await_graph_end,
    .lines = &cuda_lines,
};
