// Gives a worker's ranks their inputs, and checks their results.
#ifndef PARTCCL_TOOLS_PERF_CHECK_H
#define PARTCCL_TOOLS_PERF_CHECK_H

#include "launch.h"
#include "pattern.h"

struct checker {
  const struct worker *worker;
  struct pattern pattern;
  unsigned char *patterns;  // PATTERN_BYTES for each rank of the job, and for a few more
  struct client_buffer staging;
  size_t phase;  // where in the pattern the buffers start
};

struct checker checker_create(const struct worker *worker);
void checker_destroy(const struct checker *checker);

void checker_set_pattern(struct checker *checker, const struct shape *shape,
                         enum reduction reduction);

// The rest are for every worker, while all ranks are idle.

// Each time with other values, so that an earlier call's result does not pass.
void checker_load(struct checker *checker, const struct trial *trial);

// Makes one call on each slot, launched as the trial's timed calls are. Returns the wrong elements
// of all ranks.
size_t checker_run(struct checker *checker, const struct trial *trial);

#endif
