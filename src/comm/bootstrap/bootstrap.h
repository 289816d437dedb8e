// How ranks that hold one unique id find each other: all-gathers through a root.
#ifndef PARTCCL_COMM_BOOTSTRAP_BOOTSTRAP_H
#define PARTCCL_COMM_BOOTSTRAP_BOOTSTRAP_H

#include "comm/bootstrap/secret.h"
#include "core/config.h"
#include "core/lookout.h"

enum { BOOTSTRAP_MAX_RANKS = 256, BOOTSTRAP_MAX_RECORD_BYTES = 4096 };

struct bootstrap;

// How errors and warnings speak of a meeting.
struct roll {
  char occasion[16];                   // the call
  uint8_t names[BOOTSTRAP_MAX_RANKS];  // of each rank: the number that the program knows it by
};

// A rank's place at a meeting.
struct berth {
  ncclUniqueId id;
  int rank;
  int rank_count;
};

// Both are asked during a wait. The second is only until all ranks have come, as till then the root
// cannot tell that one of them never will.
struct lookouts {
  struct lookout always;
  struct lookout for_absentees;
};

// Starts a root in this process, unless NCCL_COMM_ID leaves that to rank 0.
ncclResult_t bootstrap_create_id(const struct config *config, ncclUniqueId *id);
// For a maker that knows its rank already: the others can then name it, if it dies before it joins.
void bootstrap_sign_id(ncclUniqueId *id, int rank);
// For ranks of one host that share a secret: each makes the same id for the same topic, and the
// first to join starts the root.
void bootstrap_derive_id(const struct job_secret *secret, uint64_t topic, ncclUniqueId *id);
// For an id that no rank will join: ends its root, if that runs in this process. Accepts any bytes.
void bootstrap_discard(const ncclUniqueId *id);

// Does not wait for the other ranks. From here on, they learn of this process's death.
// A NULL `roll` stands for an init, whose ranks go by their own numbers.
ncclResult_t bootstrap_join(const struct config *config, const struct berth *berth,
                            const struct roll *roll, struct bootstrap **bootstrap);
// In place of that, for a rank that has failed: makes the others fail rather than wait.
void bootstrap_decline(const struct config *config, const struct berth *berth,
                       const struct roll *roll);
void bootstrap_post_lookouts(struct bootstrap *bootstrap, struct lookouts lookouts);
// Fills `records` with every rank's record, in rank order. Fails on every rank, with the cause, if
// a rank is repeated or has left, if rank counts or record sizes differ, or at the time limit.
// After a failure, it gives the same one again.
ncclResult_t bootstrap_all_gather(struct bootstrap *bootstrap, const void *record,
                                  size_t record_bytes, void *records);
// The lookout for a wait between two all-gathers, for `rank`: fails and warns as they would.
ncclResult_t bootstrap_look_out(struct bootstrap *bootstrap, int rank);
// No all-gather can succeed after this, so the root ends. If `result` is an error, the others are
// told this thread's latest. Accepts NULL.
void bootstrap_leave(struct bootstrap *bootstrap, ncclResult_t result);

#endif
