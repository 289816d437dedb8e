// The operations, and how each is issued.
#ifndef PARTCCL_TOOLS_PERF_OPERATIONS_H
#define PARTCCL_TOOLS_PERF_OPERATIONS_H

#include "client.h"
#include "elements.h"

enum operation_id {
  ALL_REDUCE,
  ALL_GATHER,
  REDUCE_SCATTER,
  BROADCAST,
  REDUCE,
  ALLTOALL,
  GATHER,
  SCATTER,
  SENDRECV,
  HYPERCUBE,
  ALLTOALLV,
  ALL_REDUCE_BIAS,
  OPERATION_COUNT
};

// Ended by NULL.
extern const char *const operation_names[];

// What all ranks' calls have in common.
struct shape {
  enum operation_id operation;
  int rank_count;
  int root;  // -1 without one
  ncclDataType_t type;
  size_t count;  // as the call takes it
};

struct call {
  const struct shape *shape;
  int rank;
  int step;
  const unsigned char *send;
  unsigned char *receive;
  const unsigned char *bias;
  ncclRedOp_t op;
  ncclComm_t comm;
  client_stream stream;
};

struct operation {
  const char *function;  // which a library may lack
  enum { NO_OPERATOR, ANY_OPERATOR, SUM_WITH_BIAS } operators;
  enum { NO_ROOT, FROM_ROOT, TO_ROOT } direction;
  // Whether the buffer has a block for each rank.
  bool splits_input;
  bool splits_output;
  // In place, such calls are timed, but what they leave is not defined.
  bool overlap_is_unchecked;
  // Bus bandwidth over algorithm bandwidth is this times (ranks - 1) / ranks, or 1 for 0.
  int bus_passes;
  void (*issue)(const struct call *call);
  void (*run_in_mpi)(const struct call *call);  // NULL if MPI has no such call
};

extern const struct operation operations[OPERATION_COUNT];

// Why the operation cannot run with the loaded library, or with MPI. NULL if it can.
const char *operation_obstacle(enum operation_id operation, int rank_count, bool in_mpi);

#endif
