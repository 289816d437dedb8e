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

struct assembly {
  struct ncclComm *parent;
  struct motion motion;
  // By the parent's ranks. Once it has been held, also those who go elsewhere.
  bool stays_away[MAX_RANKS];
  struct roll roll;  // likewise: of those who attend, and then of those who go with this rank
  uint64_t topic;
};

// In the order of the parent's calls, as that is how the ranks' assemblies are paired.
ncclResult_t assembly_convene(struct assembly *assembly);
// Waits for the others. Leaves `berth` as it is for a rank without a color.
ncclResult_t assembly_hold(struct assembly *assembly, struct lookout lookout, struct berth *berth);
// In place of that, for a rank that has failed: makes the others fail rather than wait.
void assembly_call_off(const struct assembly *assembly);
// For the init that follows it. NULL if that goes by its own ranks.
const struct roll *assembly_roll(const struct assembly *assembly);
// The part of holding it that follows from the motions of all who attend.
ncclResult_t assembly_decide(struct assembly *assembly, const struct motion *motions,
                             struct berth *berth);
// Adds one that fails if a rank that is expected has left the parent, if there is a parent.
struct lookouts assembly_lookouts(struct assembly *assembly, struct lookout always);

#endif
