#include "buffers.h"

#include "elements.h"
#include "fatal.h"
#include "operations.h"

static void allocate(const struct job *job, const struct rank *rank, enum buffer_kind kind,
                     struct rank_buffer *buffer) {
  const struct options *options = job->options;
  size_t bytes =
      options_buffer_bytes(options) + ((size_t)options->misalignment * MAX_ELEMENT_BYTES);
  if (bytes == 0) bytes = 1;
  *buffer = (struct rank_buffer){0};
  rank_select(job, rank);
  if (kind == BUFFERS_PLAIN) {
    require(job->client->allocate(CLIENT_MEMORY_PLAIN, bytes, NULL, &buffer->memory));
  } else {
    NCCL(ncclMemAlloc, &buffer->memory.data, bytes);
  }
  buffer->memory.bytes = bytes;
  if (rank->comm && options->register_buffers != REGISTER_WINDOWS &&
      (kind == BUFFERS_REGISTERED || options->register_buffers)) {
    NCCL(ncclCommRegister, rank->comm, buffer->memory.data, bytes, &buffer->registration);
  }
}

static void register_window(const struct rank *rank, struct rank_buffer *buffer) {
  NCCL(ncclCommWindowRegister, rank->comm, buffer->memory.data, buffer->memory.bytes,
       &buffer->window, NCCL_WIN_COLL_SYMMETRIC);
}

static void register_windows(const struct worker *worker) {
  NCCL(ncclGroupStart);
  for (struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    register_window(rank, &rank->send);
    register_window(rank, &rank->receive);
  }
  NCCL(ncclGroupEnd);
}

static bool needs_bias(const struct options *options) {
  for (int i = 0; i < options->operations.count; i++) {
    if (operations[options->operations.values[i]].operators == SUM_WITH_BIAS) return true;
  }
  return false;
}

void buffers_allocate(const struct worker *worker, enum buffer_kind kind) {
  for (struct rank *rank = worker->first; rank < worker->end; rank++) {
    allocate(worker->job, rank, kind, &rank->send);
    allocate(worker->job, rank, kind, &rank->receive);
    if (needs_bias(worker->job->options)) allocate(worker->job, rank, kind, &rank->bias);
  }
  if (worker->first->comm && worker->job->options->register_buffers == REGISTER_WINDOWS) {
    register_windows(worker);
  }
  team_meet(worker->thread);
}

static void deregister(const struct rank *rank, const struct rank_buffer *buffer) {
  if (buffer->registration) NCCL(ncclCommDeregister, rank->comm, buffer->registration);
  if (buffer->window) NCCL(ncclCommWindowDeregister, rank->comm, buffer->window);
}

static void release(const struct job *job, enum buffer_kind kind,
                    const struct rank_buffer *buffer) {
  if (kind == BUFFERS_PLAIN) {
    require(job->client->release(&buffer->memory, NULL));
  } else {
    NCCL(ncclMemFree, buffer->memory.data);
  }
}

void buffers_release(const struct worker *worker, enum buffer_kind kind) {
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    deregister(rank, &rank->send);
    deregister(rank, &rank->receive);
    deregister(rank, &rank->bias);
  }
  team_meet(worker->thread);
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    release(worker->job, kind, &rank->send);
    release(worker->job, kind, &rank->receive);
    if (rank->bias.memory.data) release(worker->job, kind, &rank->bias);
  }
  team_meet(worker->thread);
}
