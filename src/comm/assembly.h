// The meeting at which ranks of a parent settle who goes into which new communicator. It needs
// nothing of the parent but its secret, so the parent may be busy, revoked or broken.
#ifndef PARTCCL_COMM_ASSEMBLY_H
#define PARTCCL_COMM_ASSEMBLY_H

#include "comm/comm.h"

enum motion_kind { MOTION_SPLIT, MOTION_SHRINK, MOTION_GROW };

// What one rank asks for.
struct motion {
  int32_t kind;  // enum motion_kind
  int32_t color;
  int32_t key;
  int32_t grown_rank_count;
  int32_t has_invitation;
  ncclUniqueId invitation;
};

// Where a new rank belongs. Its `rank_count` is 0 as long as that is not known.
struct berth {
  ncclUniqueId id;
  int rank;
  int rank_count;
};

struct assembly {
  struct ncclComm *parent;
  struct motion motion;
  // By the parent's ranks. Once it has been held, also those who go elsewhere.
  bool stays_away[MAX_RANKS];
  uint64_t topic;
};

// In the order of the parent's calls, as that is how the ranks' assemblies are paired.
ncclResult_t assembly_convene(struct assembly *assembly);
// Waits for the others. Leaves `berth` as it is for a rank without a color.
ncclResult_t assembly_hold(struct assembly *assembly, struct lookout lookout, struct berth *berth);
// In place of that: makes the others fail rather than wait.
void assembly_call_off(const struct assembly *assembly);
// Adds one that fails if a rank that is expected has left the parent, if there is a parent.
struct lookouts assembly_lookouts(struct assembly *assembly, struct lookout always);

#endif
