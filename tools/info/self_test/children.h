// Runs a case in child processes, so that no crash or hang takes the tool with it.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_CHILDREN_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_CHILDREN_H

#include "self_test/job.h"

struct children_outcome {
  char failure[JOB_TEXT_BYTES];         // empty if there was none
  double microseconds[JOB_SIZE_COUNT];  // the slowest rank's
  char *log;                            // all that they printed, for the caller to free
  size_t log_bytes;
};

void children_run(const struct job_plan *plan, int time_limit_seconds,
                  struct children_outcome *outcome);

#endif
