// What a call reads and writes, with the counts and bandwidths that nccl-tests gives it.
#ifndef PARTCCL_TOOLS_PERF_SHAPE_H
#define PARTCCL_TOOLS_PERF_SHAPE_H

#include "operations.h"

enum { SOURCE_REDUCED = -1, SOURCE_UNTOUCHED = -2 };

// Consecutive elements of a result, and where in which rank's input they come from.
struct piece {
  size_t count;
  int source;
  size_t source_first;
};

// The count for a size on the command line.
size_t shape_count_for(const struct shape *shape, size_t bytes);

// Each step of a call must be complete before the next, so none may share a group with another.
int shape_steps(const struct shape *shape);

size_t shape_input_count(const struct shape *shape);
size_t shape_output_count(const struct shape *shape);
// Of the larger of the two buffers.
size_t shape_bytes(const struct shape *shape);

// A rank's result is these pieces in a row.
int shape_piece_count(const struct shape *shape);
struct piece shape_piece(const struct shape *shape, int rank, int index);

double shape_algorithm_bytes(const struct shape *shape);
double shape_bus_factor(const struct shape *shape);
// What all ranks together must read and write, out of place.
double shape_least_bytes(const struct shape *shape);

// The elements that one rank sends to another, where the input is split. Blocks lie in rank order.
size_t shape_block_count(const struct shape *shape, int from, int to);

#endif
