#include "self_test/operations.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/text.h"
#include "options.h"

enum { ELEMENT_BYTES = 4, CHUNK_ELEMENTS = 1 << 18, POISON_BYTE = 0xa5 };
static const uint32_t poison = POISON_BYTE * 0x01010101U;

void rank_fail(const struct rank *rank, const char *format, ...) {
  char line[JOB_TEXT_BYTES] = "";
  struct text text = TEXT_IN(line);
  text_append(&text, "rank %d, %s: ", rank->index, rank->job->ranks[rank->index].activity);
  va_list arguments;
  va_start(arguments, format);
  text_append_list(&text, format, arguments);
  va_end(arguments);
  const bool is_first = !atomic_exchange(&rank->job->failed, true);
  if (is_first) memcpy(rank->job->first_failure, line, sizeof line);
  fprintf(stderr, "%s\n", line);
  fflush(stdout);
  // A later rank leaves the first one time to say what went wrong.
  if (!is_first) sleep(1);
  _exit(STATUS_FAILED);
}

void rank_require_nccl(const struct rank *rank, ncclResult_t result, const char *call) {
  if (result == ncclSuccess) return;
  rank_fail(rank, "%s gave \"%s\": %s", call, ncclGetErrorString(result),
            ncclGetLastError(rank->comm));
}

static bool puts_data(const struct rank *rank) {
  return rank->test->buffers == BUFFERS_IN_WINDOWS;
}

static bool allocates_from_nccl(const struct rank *rank) {
  return rank->test->buffers == BUFFERS_FROM_NCCL || puts_data(rank);
}

void buffer_create(const struct rank *rank, size_t bytes, struct rank_buffer *buffer) {
  *buffer = (struct rank_buffer){0};
  if (allocates_from_nccl(rank)) {
    REQUIRE_NCCL(rank, ncclMemAlloc, &buffer->memory.data, bytes);
  } else {
    REQUIRE_CLIENT(rank, allocate, CLIENT_MEMORY_PLAIN, bytes, rank->stream, &buffer->memory);
  }
  void *data = buffer->memory.data;
  if (rank->test->buffers == BUFFERS_REGISTERED)
    REQUIRE_NCCL(rank, ncclCommRegister, rank->comm, data, bytes, &buffer->registration);
  if (puts_data(rank)) {
    REQUIRE_NCCL(rank, ncclCommWindowRegister, rank->comm, data, bytes, &buffer->window,
                 NCCL_WIN_COLL_SYMMETRIC);
  }
}

void buffer_destroy(const struct rank *rank, const struct rank_buffer *buffer) {
  if (buffer->window) REQUIRE_NCCL(rank, ncclCommWindowDeregister, rank->comm, buffer->window);
  if (buffer->registration)
    REQUIRE_NCCL(rank, ncclCommDeregister, rank->comm, buffer->registration);
  if (allocates_from_nccl(rank)) {
    REQUIRE_NCCL(rank, ncclMemFree, buffer->memory.data);
  } else {
    REQUIRE_CLIENT(rank, release, &buffer->memory, rank->stream);
  }
}

static void *element_at(const struct rank_buffer *buffer, const struct call *call, size_t index) {
  return (char *)buffer->memory.data + ((call->first + index) * ELEMENT_BYTES);
}

// Rank r's input is base + r x step: small enough for float32 to sum 64 of them exactly.
struct term {
  uint32_t base;
  uint32_t step;
};

static struct term term_at(const struct call *call, size_t index) {
  const uint32_t mixed = ((uint32_t)index + (call->seed << 24)) * 0x9e3779b1U;
  return (struct term){1 + (mixed >> 16), 1 + (mixed >> 8 & 0xff)};
}

static uint32_t bits_of(const struct call *call, uint32_t number) {
  const float real = (float)number;
  if (call->type == ncclFloat32) memcpy(&number, &real, sizeof number);
  return number;
}

static uint32_t input_of(const struct call *call, size_t rank, size_t index) {
  const struct term term = term_at(call, index);
  return bits_of(call, term.base + ((uint32_t)rank * term.step));
}

// In the puts, slice p of rank r's input goes into slice r of rank p's output.
static uint32_t output_of(const struct rank *rank, const struct call *call, size_t index) {
  const uint32_t ranks = rank->count;
  if (puts_data(rank)) {
    const size_t slice = call->count / ranks;
    const size_t sender = index / slice;
    if (sender >= ranks || sender == (size_t)rank->index) return poison;
    return input_of(call, sender, (rank->index * slice) + (index % slice));
  }
  if (index == call->count) return poison;
  const struct term term = term_at(call, index);
  return bits_of(call, (ranks * term.base) + (ranks * (ranks - 1) / 2 * term.step));
}

static size_t chunk_at(size_t start, size_t end) {
  return end - start < CHUNK_ELEMENTS ? end - start : CHUNK_ELEMENTS;
}

static uint32_t *allocate_chunk(const struct rank *rank) {
  uint32_t *chunk = calloc(CHUNK_ELEMENTS, ELEMENT_BYTES);
  if (!chunk) rank_fail(rank, "out of host memory");
  return chunk;
}

static void copy_now(const struct rank *rank, void *to, const void *from, size_t count) {
  REQUIRE_CLIENT(rank, copy, to, from, count * ELEMENT_BYTES, rank->stream);
  REQUIRE_CLIENT(rank, stream_synchronize, rank->stream);
}

void call_prepare(const struct rank *rank, const struct call *call) {
  REQUIRE_CLIENT(rank, fill, element_at(&rank->output, call, 0), POISON_BYTE,
                 (call->count + 1) * ELEMENT_BYTES, rank->stream);
  uint32_t *chunk = allocate_chunk(rank);
  for (size_t start = 0; start < call->count; start += CHUNK_ELEMENTS) {
    const size_t count = chunk_at(start, call->count);
    for (size_t i = 0; i < count; i++) chunk[i] = input_of(call, rank->index, start + i);
    copy_now(rank, element_at(&rank->input, call, start), chunk, count);
  }
  free(chunk);
}

static void exchange_slices(const struct rank *rank, const struct call *call) {
  const size_t slice = call->count / rank->count;
  const size_t offset = (call->first + (rank->index * slice)) * ELEMENT_BYTES;
  ncclWaitSignalDesc_t waits[JOB_MAX_RANKS];
  for (int distance = 1; distance < rank->count; distance++) {
    const int peer = (rank->index + distance) % rank->count;
    REQUIRE_NCCL(rank, ncclPutSignal, element_at(&rank->input, call, peer * slice), slice,
                 call->type, peer, rank->output.window, offset, 0, 0, 0, rank->comm, rank->stream);
    waits[distance - 1] = (ncclWaitSignalDesc_t){.opCnt = 1, .peer = peer};
  }
  REQUIRE_NCCL(rank, ncclWaitSignal, rank->count - 1, waits, rank->comm, rank->stream);
}

void call_issue(const struct rank *rank, const struct call *call) {
  if (puts_data(rank)) {
    exchange_slices(rank, call);
  } else {
    REQUIRE_NCCL(rank, ncclAllReduce, element_at(&rank->input, call, 0),
                 element_at(&rank->output, call, 0), call->count, call->type, ncclSum, rank->comm,
                 rank->stream);
  }
}

void calls_await(const struct rank *rank) {
  REQUIRE_CLIENT(rank, stream_synchronize, rank->stream);
  ncclResult_t state = ncclSuccess;
  REQUIRE_NCCL(rank, ncclCommGetAsyncError, rank->comm, &state);
  rank_require_nccl(rank, state, "a call in the stream");
}

void call_verify(const struct rank *rank, const struct call *call) {
  struct {
    size_t count;
    size_t index;
    uint32_t bits;
  } wrong = {0};
  uint32_t *chunk = allocate_chunk(rank);
  for (size_t start = 0; start <= call->count; start += CHUNK_ELEMENTS) {
    const size_t count = chunk_at(start, call->count + 1);
    copy_now(rank, chunk, element_at(&rank->output, call, start), count);
    for (size_t i = 0; i < count; i++) {
      if (chunk[i] == output_of(rank, call, start + i) || wrong.count++ > 0) continue;
      wrong.index = start + i;
      wrong.bits = chunk[i];
    }
  }
  free(chunk);
  if (wrong.count == 0) return;
  rank_fail(rank, "%zu of %zu %s elements are wrong; element %zu is %#010x, not %#010x",
            wrong.count, call->count, call->type == ncclFloat32 ? "float32" : "int32", wrong.index,
            wrong.bits, output_of(rank, call, wrong.index));
}
