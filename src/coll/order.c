#include "coll/order.h"

#include <unistd.h>

#include "core/error.h"

enum { POLL_MICROSECONDS = 100 };

static const struct stream_operations *streams_of(const struct order *order) {
  return order->device->backend->streams;
}

ncclResult_t order_create(struct order *order, const struct device *device, bool orders_replays) {
  *order = (struct order){.device = device, .orders_replays = orders_replays};
  if (!streams_of(order)) return ncclSuccess;
  TRY(streams_of(order)->create_event(device, &order->done));
  return streams_of(order)->create_event(device, &order->link);
}

void order_destroy(struct order *order) {
  if (order->done) streams_of(order)->destroy_event(order->device, order->done);
  if (order->link) streams_of(order)->destroy_event(order->device, order->link);
}

static struct capture_tail *tail_of(struct order *order, uint64_t capture) {
  for (int i = 0; i < CAPTURES_AT_ONCE; i++) {
    if (order->captures[i].capture == capture) return &order->captures[i];
  }
  struct capture_tail *oldest = &order->captures[order->captures_seen++ % CAPTURES_AT_ONCE];
  *oldest = (struct capture_tail){.capture = capture};
  return oldest;
}

// Branches are faster, and harm nobody where a rank has the process's queues to itself.
static const struct line_operations *lines_of(const struct order *order) {
  const bool has_siblings = __atomic_load_n(&order->device->has_siblings, __ATOMIC_RELAXED);
  return has_siblings ? streams_of(order)->lines : NULL;
}

static ncclResult_t before_captured_call(struct order *order, const struct queue *queue,
                                         bool shares_launch, bool *added_wait) {
  struct capture_tail *tail = tail_of(order, queue->capture);
  const struct line_operations *lines = shares_launch ? NULL : lines_of(order);
  struct graph_node *predecessor = tail->stream == queue->id ? NULL : tail->last_call;
  order->was_captured = true;
  if (lines) TRY(lines->join_records(queue, tail->record, added_wait));
  if (!tail->last_call && order->orders_replays) {
    *added_wait = true;
    if (lines) return lines->await_event(queue, order->done);
    TRY(streams_of(order)->add_event_node(queue, order->done, false, &predecessor));
  }
  if (!predecessor) return ncclSuccess;
  *added_wait = true;
  return streams_of(order)->await_node(queue, predecessor);
}

ncclResult_t order_before_call(struct order *order, const struct queue *queue, bool shares_launch,
                               bool *added_wait) {
  if (queue->capture != 0) return before_captured_call(order, queue, shares_launch, added_wait);
  const bool stream_changed =
      order->has_launched && (queue->id != order->last_stream || queue->id_can_recur);
  if (!stream_changed && !(order->was_captured && order->orders_replays)) return ncclSuccess;
  *added_wait = true;
  return streams_of(order)->await_event(queue, order->done);
}

static ncclResult_t after_captured_call(struct order *order, const struct queue *queue,
                                        struct graph_node *node) {
  const struct stream_operations *streams = streams_of(order);
  struct capture_tail *tail = tail_of(order, queue->capture);
  bool is_joined = false;
  if (tail->record && lines_of(order)) TRY(lines_of(order)->is_followed(tail->record, &is_joined));
  if (is_joined) tail->record = NULL;
  if (order->orders_replays) {
    TRY(tail->record ? streams->set_edge(queue, tail->last_call, tail->record, false)
                     : streams->add_event_node(queue, order->done, true, &tail->record));
    TRY(streams->set_edge(queue, node, tail->record, true));
  }
  tail->last_call = node;
  tail->stream = queue->id;
  return ncclSuccess;
}

ncclResult_t order_after_call(struct order *order, const struct queue *queue,
                              struct graph_node *last_node) {
  if (queue->capture != 0) return after_captured_call(order, queue, last_node);
  order->has_launched = true;
  order->last_stream = queue->id;
  return streams_of(order)->record(queue, order->done);
}

ncclResult_t order_link(const struct order *order, const struct queue *leader,
                        const struct queue *follower) {
  if (leader->id == follower->id) return ncclSuccess;
  TRY(streams_of(order)->record(leader, order->link));
  return streams_of(order)->await_event(follower, order->link);
}

ncclResult_t order_poll(const struct order *order) {
  return order->done ? streams_of(order)->query_event(order->device, order->done) : ncclSuccess;
}

ncclResult_t order_await_calls(const struct order *order) {
  if (order->was_captured && !order->orders_replays) {
    return streams_of(order)->synchronize(order->device);
  }
  ncclResult_t result = order_poll(order);
  for (; result == ncclInProgress; result = order_poll(order)) usleep(POLL_MICROSECONDS);
  return result;
}
