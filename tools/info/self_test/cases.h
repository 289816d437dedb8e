// What the self-test runs. Each case runs once with a thread and once with a process for each rank.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_CASES_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_CASES_H

#include <stdbool.h>
#include <stddef.h>

enum placement { IN_THREADS, IN_PROCESSES, PLACEMENT_COUNT };
enum buffer_kind { BUFFERS_PLAIN, BUFFERS_REGISTERED, BUFFERS_FROM_NCCL, BUFFERS_IN_WINDOWS };
enum queue_need { ANY_QUEUES, SDMA_QUEUES_ON_AMD, QUEUES_OF_HELPER };

enum { CASE_NAME_BYTES = 40 };

struct test_case {
  const char *name;
  // The settings. NULL gives the default.
  const char *algorithm;
  const char *protocols;
  const char *gin_type;
  enum buffer_kind buffers;  // with windows it runs puts, and otherwise all-reduces
  size_t max_bytes;          // or 0
  const char *backends;      // those that have what it tests, or NULL for all

  // What the log has to show.
  const char *path;  // or NULL for any
  enum queue_need queues;
};

extern const struct test_case test_cases[];
extern const int test_case_count;

// As in "threads/staged".
void case_name(const struct test_case *test, enum placement placement, char name[CASE_NAME_BYTES]);
bool case_matches(const struct test_case *test, enum placement placement, const char *pattern);
bool cases_include(const char *pattern);

#endif
