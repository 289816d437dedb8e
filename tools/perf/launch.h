// Issues calls on a worker's ranks, directly or through graphs.
#ifndef PARTCCL_TOOLS_PERF_LAUNCH_H
#define PARTCCL_TOOLS_PERF_LAUNCH_H

#include "streams.h"

struct trial {
  ncclDataType_t type;
  size_t count;
  bool in_place;
  bool in_graph;
  int calls_per_group;
};

unsigned char *trial_input(const struct job *job, const struct trial *trial,
                           const struct rank *rank);
unsigned char *trial_output(const struct job *job, const struct trial *trial,
                            const struct rank *rank);

// Every worker makes the same sequence of the calls below.

// Issues groups of calls.
void launch_directly(const struct worker *worker, const struct trial *trial, int iterations);

// Gives each rank a graph of its own, and returns when all ranks are idle.
void launch_capture(const struct worker *worker, const struct trial *trial, int iterations);

#endif
