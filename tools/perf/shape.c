#include "shape.h"

enum { BLOCK_ALIGNMENT = 16 };

static size_t aligned_count(const struct shape *shape, size_t count) {
  return count - (count % (BLOCK_ALIGNMENT / type_bytes(shape->type)));
}

size_t shape_count_for(const struct shape *shape, size_t bytes) {
  const struct operation *operation = &operations[shape->operation];
  const size_t count = bytes / type_bytes(shape->type);
  if (!operation->splits_input && !operation->splits_output) return count;
  return aligned_count(shape, count / (size_t)shape->rank_count);
}

int shape_steps(const struct shape *shape) {
  return shape->operation == HYPERCUBE ? 1 + __builtin_ctz((unsigned)shape->rank_count) : 1;
}

// In alltoallv, blocks grow with the distance round the ring of ranks, from nothing to oneself.
size_t shape_block_count(const struct shape *shape, int from, int to) {
  const int ranks = shape->rank_count;
  if (shape->operation != ALLTOALLV || ranks == 1) return shape->count;
  const size_t distance = (size_t)((to - from + ranks) % ranks);
  return aligned_count(shape, 2 * distance * shape->count / (size_t)(ranks - 1));
}

static size_t blocks_before(const struct shape *shape, int from, int to) {
  size_t count = 0;
  for (int rank = 0; rank < to; rank++) count += shape_block_count(shape, from, rank);
  return count;
}

// Every rank has the same total.
static size_t buffer_count(const struct shape *shape, bool is_split) {
  return is_split ? blocks_before(shape, 0, shape->rank_count) : shape->count;
}

size_t shape_input_count(const struct shape *shape) {
  return buffer_count(shape, operations[shape->operation].splits_input);
}

size_t shape_output_count(const struct shape *shape) {
  return buffer_count(shape, operations[shape->operation].splits_output);
}

size_t shape_bytes(const struct shape *shape) {
  const struct operation *operation = &operations[shape->operation];
  return buffer_count(shape, operation->splits_input || operation->splits_output) *
         type_bytes(shape->type);
}

int shape_piece_count(const struct shape *shape) {
  return operations[shape->operation].splits_output ? shape->rank_count : 1;
}

static int source_of(const struct shape *shape, int rank, int index) {
  const struct operation *operation = &operations[shape->operation];
  if (operation->direction == TO_ROOT && rank != shape->root) return SOURCE_UNTOUCHED;
  if (operation->operators != NO_OPERATOR) return SOURCE_REDUCED;
  if (operation->direction == FROM_ROOT) return shape->root;
  return operation->splits_output ? index : (rank + shape->rank_count - 1) % shape->rank_count;
}

struct piece shape_piece(const struct shape *shape, int rank, int index) {
  const bool splits_input = operations[shape->operation].splits_input;
  return (struct piece){.count = shape_block_count(shape, index, rank),
                        .source = source_of(shape, rank, index),
                        .source_first = splits_input ? blocks_before(shape, index, rank) : 0};
}

double shape_algorithm_bytes(const struct shape *shape) {
  const size_t own = shape->operation == HYPERCUBE ? shape->count * type_bytes(shape->type) : 0;
  return (double)(shape_bytes(shape) - own);
}

double shape_bus_factor(const struct shape *shape) {
  const double passes = operations[shape->operation].bus_passes;
  return passes > 0 ? passes * (shape->rank_count - 1) / shape->rank_count : 1;
}

double shape_least_bytes(const struct shape *shape) {
  const struct operation *operation = &operations[shape->operation];
  const double ranks = shape->rank_count;
  const double written =
      (double)shape_output_count(shape) * (operation->direction == TO_ROOT ? 1 : ranks);
  double read = (double)shape_input_count(shape) * (operation->direction == FROM_ROOT ? 1 : ranks);
  if (operation->operators == SUM_WITH_BIAS) read += written;
  // Each of its messages has one receiver.
  if (shape->operation == HYPERCUBE) read = written;
  return (read + written) * (double)type_bytes(shape->type);
}
