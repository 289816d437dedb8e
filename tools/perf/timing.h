// Times a trial.
#ifndef PARTCCL_TOOLS_PERF_TIMING_H
#define PARTCCL_TOOLS_PERF_TIMING_H

#include "launch.h"
#include "seconds.h"

struct timing {
  double call_seconds;
  double host_seconds;  // to issue a call
  int iterations;       // in a batch, or in its graph
};

// For every worker, and the same on each.
struct timing timing_measure(const struct worker *worker, const struct trial *trial);

#endif
