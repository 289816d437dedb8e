// What a user's program does with a GPU, behind one table each for CUDA, HIP and the CPU.
// Vendor runtimes are opened at run time. Nothing here is shared with the library under test.
//
// A function that returns false has left its reason in client_error(). Unless it names a device
// or a partition, it acts on the one that the calling thread last selected.
#ifndef PARTCCL_TOOLS_CLIENT_H
#define PARTCCL_TOOLS_CLIENT_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

// Spelled as in nccl.h, so that it passes to NCCL calls as it is. Always NULL on the CPU.
typedef struct CUstream_st *client_stream;

struct client_partition;
struct client_event;
struct client_graph;

enum client_kind { CLIENT_CUDA, CLIENT_HIP, CLIENT_CPU };

enum client_split {
  CLIENT_SPLIT_DISJOINT,
  CLIENT_SPLIT_OVERLAPPING  // partitions of the same size, which all get the same SMs
};

// On the CPU every kind is heap memory.
enum client_memory {
  CLIENT_MEMORY_PLAIN,               // cudaMalloc
  CLIENT_MEMORY_VIRTUAL,             // cuMemCreate
  CLIENT_MEMORY_VIRTUAL_EXPORTABLE,  // cuMemCreate, with a file descriptor as its handle type
  CLIENT_MEMORY_POOL,                // cudaMallocAsync, in the order of the stream given
  CLIENT_MEMORY_PINNED,              // cudaHostAlloc, which the device can reach too
  CLIENT_MEMORY_SEGMENTS  // exportable pieces of CLIENT_SEGMENT_BYTES, mapped side by side
};

enum { CLIENT_SEGMENT_BYTES = 2 << 20 };

enum client_capture { CLIENT_CAPTURE_THREAD_LOCAL, CLIENT_CAPTURE_RELAXED };

struct client_buffer {
  void *data;
  size_t bytes;  // at least as many as were asked for
  enum client_memory kind;
};

struct client_device_info {
  char name[128];
  char bus_id[32];    // empty on the CPU
  int compute_units;  // SMs or cores; 0 if not known
};

struct client {
  enum client_kind kind;
  const char *name;  // as in PARTCCL_BACKEND

  bool (*device_count)(int *count);
  bool (*device_describe)(int device, struct client_device_info *info);
  // Makes the device's primary context current, creating it if need be.
  bool (*device_select)(int device);
  bool (*free_memory)(size_t *bytes);

  // Green contexts. These are NULL on HIP and the CPU.
  // Cuts a device into `count` partitions of `*compute_units` SMs each.
  bool (*partitions_create)(int device, int count, enum client_split split,
                            struct client_partition **partitions, int *compute_units);
  bool (*partition_select)(struct client_partition *partition);
  bool (*partition_stream_create)(struct client_partition *partition, client_stream *stream);
  // Destroy its streams first, and select a device or another partition afterwards.
  bool (*partition_destroy)(struct client_partition *partition);

  // Streams are non-blocking: they do not wait for the NULL stream.
  bool (*stream_create)(client_stream *stream);
  bool (*stream_destroy)(client_stream stream);
  bool (*stream_synchronize)(client_stream stream);
  bool (*stream_query)(client_stream stream, bool *idle);

  // Only pool memory uses `stream`. The other kinds may wait for every kernel on the device.
  bool (*allocate)(enum client_memory kind, size_t bytes, client_stream stream,
                   struct client_buffer *buffer);
  bool (*release)(const struct client_buffer *buffer, client_stream stream);

  // In stream order, in any direction. A copy blocks the caller if its host side is not pinned.
  bool (*copy)(void *to, const void *from, size_t bytes, client_stream stream);
  bool (*fill)(void *to, unsigned char value, size_t bytes, client_stream stream);

  // One thread that does nothing. NULL on HIP and the CPU. A context's first launch loads it.
  bool (*launch_empty_kernel)(client_stream stream);

  bool (*event_create)(struct client_event **event);
  bool (*event_destroy)(struct client_event *event);
  bool (*event_record)(struct client_event *event, client_stream stream);
  bool (*stream_wait_event)(client_stream stream, struct client_event *event);
  // Both events must have happened.
  bool (*event_elapsed)(struct client_event *start, struct client_event *end, double *seconds);

  // Graphs. These are NULL on the CPU.
  bool (*capture_begin)(client_stream stream, enum client_capture mode);
  // Ends the capture, instantiates the graph and uploads it on `stream`.
  bool (*capture_end)(client_stream stream, struct client_graph **graph);
  bool (*graph_launch)(struct client_graph *graph, client_stream stream);
  bool (*graph_destroy)(struct client_graph *graph);
};

// The table that PARTCCL_BACKEND names; if that is unset or "auto", a GPU's where there is one,
// and else the CPU's. NULL on failure. Any thread may call it, and gets the first call's answer.
// It starts the GPU's runtime, which a forked child cannot use.
const struct client *client_open(void);

// Why the calling thread's latest failed call failed.
const char *client_error(void);

#ifdef __cplusplus
}
#endif

#endif
