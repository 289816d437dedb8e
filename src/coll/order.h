// Keeps one rank's calls in the order issued, across streams and graph replays.
#ifndef PARTCCL_COLL_ORDER_H
#define PARTCCL_COLL_ORDER_H

#include "device/device.h"

enum { CAPTURES_AT_ONCE = 8 };

// A graph waits for the rank's event once, at its start, and records it once, after its last call.
// Nodes between the calls would cost more than the calls themselves.
struct capture_tail {
  uint64_t capture;
  uint64_t stream;
  struct graph_node *last_call;
  struct graph_node *record;
};

struct order {
  const struct device *device;
  struct event *done;  // after the latest call; NULL on the CPU
  struct event *link;  // between the streams of ranks that share a launch
  bool orders_replays;
  bool was_captured;
  bool has_launched;
  uint64_t last_stream;
  unsigned captures_seen;
  struct capture_tail captures[CAPTURES_AT_ONCE];
};

ncclResult_t order_create(struct order *order, const struct device *device, bool orders_replays);
void order_destroy(struct order *order);

// Sets *added_wait if the queue now waits for more than its own previous work.
ncclResult_t order_before_call(struct order *order, const struct queue *queue, bool shares_launch,
                               bool *added_wait);
// `last_node` is the call's, if it was captured.
ncclResult_t order_after_call(struct order *order, const struct queue *queue,
                              struct graph_node *last_node);
// Makes `follower` wait for what is in `leader` now.
ncclResult_t order_link(const struct order *order, const struct queue *leader,
                        const struct queue *follower);

// ncclInProgress while a call is queued or running.
ncclResult_t order_poll(const struct order *order);
ncclResult_t order_await_calls(const struct order *order);

#endif
