// One rank's buffers, and the calls that it checks and times. Any failure ends the process.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_OPERATIONS_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_OPERATIONS_H

#include "client.h"
#include "self_test/job.h"

struct rank_buffer {
  struct client_buffer memory;
  void *registration;
  ncclWindow_t window;
};

struct rank {
  struct job *job;
  const struct test_case *test;
  const struct client *client;
  int index;
  int count;
  client_stream stream;
  ncclComm_t comm;
  struct rank_buffer input;
  struct rank_buffer output;
};

// Elements are 4 bytes wide.
struct call {
  ncclDataType_t type;
  size_t first;  // in both buffers
  size_t count;
  uint32_t seed;  // of the inputs
};

__attribute__((noreturn, format(printf, 2, 3))) void rank_fail(const struct rank *rank,
                                                               const char *format, ...);
void rank_require_nccl(const struct rank *rank, ncclResult_t result, const char *call);
#define REQUIRE_NCCL(rank, function, ...) rank_require_nccl(rank, function(__VA_ARGS__), #function)
#define REQUIRE_CLIENT(rank, function, ...) \
  ((rank)->client->function(__VA_ARGS__) ? (void)0 : rank_fail(rank, "%s", client_error()))

void buffer_create(const struct rank *rank, size_t bytes, struct rank_buffer *buffer);
void buffer_destroy(const struct rank *rank, const struct rank_buffer *buffer);

// Writes the input, and poisons the output.
void call_prepare(const struct rank *rank, const struct call *call);
void call_issue(const struct rank *rank, const struct call *call);
void calls_await(const struct rank *rank);
// Also checks that the element after the last is untouched.
void call_verify(const struct rank *rank, const struct call *call);

#endif
