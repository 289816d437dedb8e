// One rank's SDMA queues on an AMD GPU, each pinned to an engine.
#ifndef PARTCCL_TRANSPORT_ENGINES_ANVIL_ANVIL_H
#define PARTCCL_TRANSPORT_ENGINES_ANVIL_ANVIL_H

#include "topology/partition.h"

enum { ANVIL_MAX_QUEUES = 32, ANVIL_NO_QUEUE = -1 };

// The host and the rank's kernels reach all of it at these addresses.
struct anvil_queue {
  uint32_t *ring;
  uint64_t *read_pointer;
  uint64_t *write_pointer;
  uint64_t *doorbell;
  int engine;
  bool only_host_can_ring;
};

struct anvil_request {
  const struct partition *partitions;  // by rank
  int rank_count;
  int rank;
  uint32_t ring_bytes;  // a power of two
  bool doorbell_rule;
};

struct anvil {
  int queue_count;
  struct anvil_queue queues[ANVIL_MAX_QUEUES];
  int queue_of_peer[MAX_RANKS];  // ANVIL_NO_QUEUE for the rank itself, and for no other
  struct anvil_holdings *holdings;
};

// A failure is no error, as there is a fallback: it leaves nothing open, and says why in `reason`.
bool anvil_connect(const struct anvil_request *request, struct anvil *anvil, struct text *reason);
// Accepts one that is all zeros.
void anvil_close(struct anvil *anvil);

#endif
