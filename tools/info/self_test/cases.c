#include "self_test/cases.h"

#include <fnmatch.h>
#include <stdio.h>

// Flagged protocols are for small messages, and would take very long over the largest.
enum { MOST_FLAGGED_BYTES = 1 << 20 };

const struct test_case test_cases[] = {
    {.name = "auto"},
    {.name = "oneshot-ll",
     .algorithm = "oneshot",
     .protocols = "LL",
     .max_bytes = MOST_FLAGGED_BYTES,
     .path = "oneshot/LL"},
    {.name = "oneshot-ll128",
     .algorithm = "oneshot",
     .protocols = "LL128",
     .max_bytes = MOST_FLAGGED_BYTES,
     .path = "oneshot/LL128"},
    {.name = "twoshot",
     .algorithm = "twoshot",
     .max_bytes = MOST_FLAGGED_BYTES,
     .path = "twoshot/LL128"},
    {.name = "staged", .algorithm = "staged", .path = "staged"},
    {.name = "direct", .algorithm = "direct", .buffers = BUFFERS_FROM_NCCL, .path = "direct"},
    {.name = "direct-registered",
     .algorithm = "direct",
     .buffers = BUFFERS_REGISTERED,
     .backends = "hip cuda",
     .path = "direct"},
    {.name = "engines", .algorithm = "engines", .path = "engines", .queues = SDMA_QUEUES_ON_AMD},
    {.name = "engines-proxy",
     .algorithm = "engines",
     .gin_type = "2",
     .backends = "hip cpu",
     .path = "engines",
     .queues = QUEUES_OF_HELPER},
    {.name = "put", .buffers = BUFFERS_IN_WINDOWS},
    {.name = "put-sdma",
     .gin_type = "7",
     .buffers = BUFFERS_IN_WINDOWS,
     .backends = "hip",
     .queues = SDMA_QUEUES_ON_AMD},
    {.name = "put-proxy",
     .gin_type = "2",
     .backends = "hip cpu",
     .buffers = BUFFERS_IN_WINDOWS,
     .queues = QUEUES_OF_HELPER},
};
const int test_case_count = sizeof test_cases / sizeof *test_cases;

void case_name(const struct test_case *test, enum placement placement, char name[CASE_NAME_BYTES]) {
  snprintf(name, CASE_NAME_BYTES, "%s/%s", placement == IN_THREADS ? "threads" : "processes",
           test->name);
}

bool case_matches(const struct test_case *test, enum placement placement, const char *pattern) {
  char name[CASE_NAME_BYTES];
  case_name(test, placement, name);
  return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

bool cases_include(const char *pattern) {
  for (const struct test_case *test = test_cases; test < test_cases + test_case_count; test++) {
    if (case_matches(test, IN_THREADS, pattern) || case_matches(test, IN_PROCESSES, pattern))
      return true;
  }
  return false;
}
