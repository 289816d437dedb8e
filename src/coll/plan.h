// Turns a call into steps. These are pure functions of what all ranks agree on, so all plan alike.
#ifndef PARTCCL_COLL_PLAN_H
#define PARTCCL_COLL_PLAN_H

#include "coll/types.h"

enum engine_use {
  ENGINES_UNUSED,
  ENGINES_IN_STREAM,  // the runtime's copies, between the kernels
  ENGINES_QUEUED,     // beside the kernels
};

struct shape {
  int rank_count;
  bool on_cpu;
  bool one_memory;         // one device
  bool one_package;        // links on which a cache line arrives whole
  bool one_address_space;  // every buffer is in every rank's reach
  bool takes_turns;        // ranks do not run at the same time, so each step is a launch
  int algorithm;           // enum algorithm_choice
  int protocols;           // enum protocol_bit
  enum engine_use engines;
  uint64_t cache_bytes;
};

struct scratch {
  struct heap_layout layout;
  uint32_t port;            // offsets like the layout's
  uint32_t signals;         // those received, and then those taken
  size_t first_heap_bytes;  // rank 0's; the others' are as large as the layout's spacing
};

struct request {
  uint64_t count;
  ncclDataType_t type;
  enum operation operation;
};

struct schedule {
  struct plan plan;
  struct heap_layout layout;
  int kernel;
  // More blocks than these would idle.
  int useful_blocks;
  int useful_direct_blocks;
};

// The most that a call may have, which keeps its steps countable.
#define MAX_CALL_BYTES (UINT64_C(1) << 39)

void plan_scratch(const struct shape *shape, struct scratch *scratch);
void plan_all_reduce(const struct shape *shape, const struct scratch *scratch,
                     const struct request *request, struct schedule *schedule);
// What a rank's engines send after a step of ALGORITHM_ENGINES: at most two transfers a peer.
// `heaps` has every rank's. The last step with any is plan_last_shipping_step.
int plan_shipment(const struct schedule *schedule, char *const *heaps, int rank, const char *send,
                  int step, partcclTransfer_t *transfers);
static inline int plan_last_shipping_step(const struct plan *plan) {
  return (int)plan->rounds + plan->lag;
}
// Of the algorithm that runs unless the call goes direct.
const char *plan_algorithm_name(const struct plan *plan);

#endif
