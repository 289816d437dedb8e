// One table of operations for each runtime: HIP, CUDA and the CPU.
// No operation changes the caller's current device or disturbs a stream capture.
#ifndef PARTCCL_DEVICE_DEVICE_H
#define PARTCCL_DEVICE_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "core/config.h"
#include "device/memory.h"
#include "kernels/args.h"
#include "nccl.h"

enum {
  UUID_BYTES = 16,
  BUS_ID_BYTES = 24,
  DEVICE_NAME_BYTES = 96,
  ARCHITECTURE_BYTES = 16,
  MAX_COPIES_PER_BATCH = 128,
  CURRENT_DEVICE = -1
};

// The compute units that a stream's kernels run on.
struct unit_set {
  uint64_t green_context;  // 0 for none
  int count;
  uint64_t mask[SURVEY_UNITS / 64];  // all ones if not known
};

// What a runtime tells of a device without loading anything on it.
struct device_label {
  uint8_t uuid[UUID_BYTES];
  char bus_id[BUS_ID_BYTES];
  char name[DEVICE_NAME_BYTES];           // empty on HIP, where HSA has it
  char architecture[ARCHITECTURE_BYTES];  // likewise
  int units;
  bool is_mig;
};

// An address space on a GPU, with the kernels loaded. It lasts as long as the process.
struct device {
  const struct backend *backend;
  struct device *next;
  uint64_t context_id;
  void *context;
  int ordinal;
  bool is_mig;
  uint8_t uuid[UUID_BYTES];
  char bus_id[BUS_ID_BYTES];
  struct unit_set units;
  uint64_t cache_bytes;
  // Processes run side by side if theirs are equal and not 0. Otherwise they take turns.
  uint64_t scheduler;
  // More streams than this share hardware queues, where a kernel can hold up its own peer.
  int hardware_queues;
  // Some communicator has had several ranks of this process here. Read and written atomically.
  bool has_siblings;
};

// A user's stream, as it was at the time of a call.
struct queue {
  const struct device *device;
  void *stream;
  void *context;     // to be current while the stream is used, or NULL
  uint64_t id;       // equal for one stream
  uint64_t capture;  // 0 unless the stream is being captured
  void *graph;
  bool id_can_recur;  // for another stream, later
  bool belongs_to_thread;
  struct unit_set units;
};

struct kernel_launch {
  int kernel;
  int blocks;
  int calls;
  bool may_start_early;  // while the previous kernel is ending
  bool is_urgent;        // its blocks start ahead of other kernels', where the runtime allows
  size_t used_bytes;     // of args
  struct launch_args args;
};

struct copy {
  void *to;
  const void *from;
  size_t bytes;
};

struct event;
struct graph_node;

// A graph without branches runs in its stream's hardware queue. Any other may take further ones, in
// which a sibling's work can get behind one of its waits.
struct line_operations {
  // Has the stream's next work follow the event record nodes that branch off there, but for `own`.
  // Sets *added_wait if there is any.
  ncclResult_t (*join_records)(const struct queue *queue, struct graph_node *own, bool *added_wait);
  ncclResult_t (*await_event)(const struct queue *queue, struct event *event);
  ncclResult_t (*is_followed)(struct graph_node *node, bool *followed);
};

struct stream_operations {
  ncclResult_t (*synchronize)(const struct device *device);
  ncclResult_t (*create_event)(const struct device *device, struct event **event);
  void (*destroy_event)(const struct device *device, struct event *event);
  // ncclInProgress while it has not happened.
  ncclResult_t (*query_event)(const struct device *device, struct event *event);
  // Makes `copy` happen when `event`, as it is recorded now, has.
  ncclResult_t (*copy_event)(const struct device *device, struct event *event, struct event *copy);
  ncclResult_t (*record)(const struct queue *queue, struct event *event);
  // For an event that the program made.
  ncclResult_t (*record_foreign)(const struct queue *queue, void *event);
  ncclResult_t (*await_event)(const struct queue *queue, struct event *event);
  // Holds the stream until the word is 1. NULL where processes never take turns.
  ncclResult_t (*await_gate)(const struct queue *queue, const uint32_t *gate);

  // For the graph that a queue is being captured into.
  ncclResult_t (*add_event_node)(const struct queue *queue, struct event *event, bool records,
                                 struct graph_node **node);
  ncclResult_t (*set_edge)(const struct queue *queue, struct graph_node *from,
                           struct graph_node *to, bool present);
  ncclResult_t (*await_node)(const struct queue *queue, struct graph_node *node);
  // One that comes after all that the stream has captured.
  ncclResult_t (*last_node)(const struct queue *queue, struct graph_node **node);
  // Has some thread call `notify`, which must not block, once the graph and all that was made from
  // it are destroyed and have ended; or soon, after a failure. NULL where that cannot be relied on.
  bool (*await_graph_end)(const struct queue *queue, void (*notify)(void *), void *argument);
  const struct line_operations *lines;  // NULL where nothing is known of that
};

enum runtime_state { RUNTIME_READY, RUNTIME_WITHOUT_GPU, RUNTIME_BROKEN };

struct backend {
  enum backend_kind kind;
  // Loads the runtime, once. Unless it is ready, *reason says why not.
  enum runtime_state (*start)(const char **reason);
  ncclResult_t (*count_devices)(int *count);
  ncclResult_t (*read_label)(int ordinal, struct device_label *label);
  // Fills in the ordinal, the context and its id. CURRENT_DEVICE may give a green context.
  ncclResult_t (*locate)(int ordinal, struct device *location, uint64_t *green_context);
  ncclResult_t (*create)(const struct device *location, struct device **device);
  ncclResult_t (*resolve_stream)(struct device *device, void *stream, struct queue *queue);
  ncclResult_t (*launch)(const struct queue *queue, const struct kernel_launch *launch);
  ncclResult_t (*copy)(const struct queue *queue, void *to, const void *from, size_t bytes);
  // From 1 to MAX_COPIES_PER_BATCH, none of them empty, in any order. They keep off the compute
  // units as far as the runtime can be asked to.
  ncclResult_t (*copy_by_engines)(const struct queue *queue, const struct copy *copies, int count);
  // A device's streams feed the same engines in the order of submission, so a copy that is behind a
  // wait in its own stream holds up those of other streams.
  bool engines_keep_order;
  // Within one GPU, data keeps off the compute units only if `copy` takes it to pinned host memory
  // and back.
  bool engines_need_host_memory;
  // From 1 to MAX_FLAGS_PER_LAUNCH, in order, on pinned host memory.
  ncclResult_t (*operate_flags)(const struct queue *queue, const struct flag_operation *operations,
                                int count);
  const struct memory_operations *memory;
  const struct stream_operations *streams;  // NULL where a launch returns only when it is done
};

const char *backend_name(enum backend_kind kind);

// Also starts its runtime.
ncclResult_t backend_choose(enum backend_kind kind, const struct backend **backend);

// Chooses the back end, and finds or loads the device.
ncclResult_t device_open(const struct config *config, int ordinal, struct device **device,
                         uint64_t *green_context);

#endif
