// Issues calls on a worker's ranks, directly or through graphs.
//
// A rank's kernel may spin until its peers' kernels start, and many driver calls wait for every
// kernel of the process. So work goes out breadth first, and anything but a launch happens only
// after launch_finish, when all ranks are idle.
#ifndef PARTCCL_TOOLS_PERF_LAUNCH_H
#define PARTCCL_TOOLS_PERF_LAUNCH_H

#include "job.h"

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
void launch_replay(const struct worker *worker);
void launch_discard_graphs(const struct worker *worker);

// Waits until every rank of the job is idle.
void launch_finish(const struct worker *worker);

#endif
