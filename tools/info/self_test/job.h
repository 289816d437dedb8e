// The memory that the tool shares with the children that run one case.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_JOB_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_JOB_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "nccl.h"
#include "self_test/cases.h"

// A child is this program again, with this option and its number, and the job as standard input.
#define JOB_CHILD_OPTION "--child-of-self-test"

enum { JOB_MAX_RANKS = 64, JOB_SIZE_COUNT = 4, JOB_TEXT_BYTES = 640 };

static const size_t job_sizes[JOB_SIZE_COUNT] = {1 << 10, 32 << 10, 1 << 20, 32 << 20};

struct job_plan {
  int test_case;
  enum placement placement;
  int rank_count;
  int device_count;
  int size_count;  // the first of job_sizes
  char backend[8];
};

struct job_rank {
  char activity[64];                    // empty before it starts and once it is done
  double microseconds[JOB_SIZE_COUNT];  // for one call
};

struct job {
  struct job_plan plan;
  pthread_barrier_t barrier;
  // Rank 0 decides these.
  ncclUniqueId id;
  int timed_calls;

  atomic_bool failed;
  char first_failure[JOB_TEXT_BYTES];
  struct job_rank ranks[JOB_MAX_RANKS];
};

#endif
