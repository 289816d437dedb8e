// What one perf program has of its own. All else is common to the programs.
#ifndef PARTCCL_TOOLS_PERF_COLLECTIVE_H
#define PARTCCL_TOOLS_PERF_COLLECTIVE_H

#include "client.h"
#include "elements.h"

struct call {
  const void *send;
  void *receive;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t op;
  ncclComm_t comm;
  client_stream stream;
};

struct collective {
  const char *name;
  // Bus bandwidth over algorithm bandwidth.
  double (*bus_factor)(int rank_count);
  void (*issue)(const struct call *call);
  void (*run_in_mpi)(const struct call *call);
};

extern const struct collective collective;

#endif
