// Keeps the library's nodes from giving a graph branches.
#include "device/cuda/cuda_device.h"
#include "device/flags.h"

// More than that follow a node only where the program has branched.
enum { MOST_FOLLOWERS = 4 };

static ncclResult_t is_followed(struct graph_node *node, bool *followed) {
  size_t count = 0;
  TRY(CU(cuGraphNodeGetDependentNodes, (CUgraphNode)node, NULL, NULL, &count));
  *followed = count > 0;
  return ncclSuccess;
}

// One that nothing follows, and that adds no wait beyond that for its one predecessor.
static ncclResult_t is_stray_record(CUgraphNode node, bool *is_stray) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  size_t predecessors = 0;
  bool followed = false;
  TRY(CU(cuGraphNodeGetType, node, &type));
  TRY(CU(cuGraphNodeGetDependencies, node, NULL, NULL, &predecessors));
  TRY(is_followed((struct graph_node *)node, &followed));
  *is_stray = type == CU_GRAPH_NODE_TYPE_EVENT_RECORD && predecessors == 1 && !followed;
  return ncclSuccess;
}

static ncclResult_t join_records(const struct queue *queue, struct graph_node *own,
                                 bool *added_wait) {
  IN_CONTEXT(cuda_context_for(queue));
  const CUgraphNode *tail = NULL;
  size_t count = 0;
  TRY(cuda_capture_tail(queue, &tail, &count));
  if (count != 1) return ncclSuccess;
  CUgraphNode followers[MOST_FOLLOWERS];
  CUgraphEdgeData edges[MOST_FOLLOWERS];
  count = MOST_FOLLOWERS;
  TRY(CU(cuGraphNodeGetDependentNodes, tail[0], followers, edges, &count));
  size_t strays = 0;
  for (size_t i = 0; i < count && i < MOST_FOLLOWERS; i++) {
    bool is_stray = false;
    if (followers[i] != (CUgraphNode)own) TRY(is_stray_record(followers[i], &is_stray));
    if (is_stray) followers[strays++] = followers[i];
  }
  if (strays == 0) return ncclSuccess;
  *added_wait = true;
  return CU(cuStreamUpdateCaptureDependencies, queue->stream, followers, NULL, strays,
            CU_STREAM_SET_CAPTURE_DEPENDENCIES);
}

// In a green context, a graph that starts with an event node takes another queue even without
// branches. So an empty kernel leads the way.
static ncclResult_t await_event(const struct queue *queue, struct event *event) {
  IN_CONTEXT(cuda_context_for(queue));
  const CUgraphNode *tail = NULL;
  size_t count = 0;
  TRY(cuda_capture_tail(queue, &tail, &count));
  const struct flag_operation none = {0};
  if (count == 0 && queue->units.green_context != 0) TRY(operate_flags_in_kernel(queue, &none, 0));
  return CU(cuStreamWaitEvent, queue->stream, (CUevent)event, CU_EVENT_WAIT_EXTERNAL);
}

const struct line_operations cuda_lines = {join_records, await_event, is_followed};
