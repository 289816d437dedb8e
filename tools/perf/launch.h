// Issues calls on a worker's ranks, directly or through graphs.
#ifndef PARTCCL_TOOLS_PERF_LAUNCH_H
#define PARTCCL_TOOLS_PERF_LAUNCH_H

#include "shape.h"
#include "streams.h"

struct trial {
  struct shape shape;
  bool is_empty_launch;  // instead of any call
  bool in_place;
  bool in_graph;
  int calls_per_group;
};

// A group's calls take turns on this many slots of shape_bytes, which lie in a row in each buffer.
int trial_slots(const struct job *job, const struct trial *trial);
unsigned char *trial_first_slot(const struct job *job, const struct trial *trial,
                                const struct rank_buffer *buffer);

// Where in a slot a rank's input and output start, in elements.
size_t trial_input_start(const struct trial *trial, int rank);
size_t trial_output_start(const struct trial *trial, int rank);

// Every worker makes the same sequence of the calls below.

// Issues groups of calls.
void launch_directly(const struct worker *worker, const struct trial *trial, int iterations);

// Gives each rank a graph of its own, and returns when all ranks are idle.
void launch_capture(const struct worker *worker, const struct trial *trial, int iterations);

#endif
