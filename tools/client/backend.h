// What the client's back ends have in common.
#ifndef PARTCCL_TOOLS_CLIENT_BACKEND_H
#define PARTCCL_TOOLS_CLIENT_BACKEND_H

#include "client.h"

// The last two leave a reason in client_error().
enum runtime_state { RUNTIME_READY, RUNTIME_ABSENT, RUNTIME_BROKEN };

enum runtime_state client_cuda_start(void);
enum runtime_state client_hip_start(void);

extern const struct client client_cuda;
extern const struct client client_hip;
extern const struct client client_cpu;

// Sets the text of client_error(), and returns false.
bool client_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Runtimes refuse empty allocations, so the result is never 0.
static inline size_t client_allocation_size(size_t bytes, size_t granule) {
  return bytes == 0 ? granule : (((bytes - 1) / granule) + 1) * granule;
}

// Of virtual memory.
static inline size_t client_segment_size(const struct client_buffer *buffer) {
  return buffer->kind == CLIENT_MEMORY_SEGMENTS ? CLIENT_SEGMENT_BYTES : buffer->bytes;
}

#endif
