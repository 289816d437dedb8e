// How ranks that hold one unique id find each other: all-gathers through a root.
#ifndef PARTCCL_COMM_BOOTSTRAP_BOOTSTRAP_H
#define PARTCCL_COMM_BOOTSTRAP_BOOTSTRAP_H

#include <stddef.h>
#include <stdint.h>

#include "core/config.h"
#include "core/lookout.h"

enum { BOOTSTRAP_MAX_RANKS = 65536, BOOTSTRAP_MAX_RECORD_BYTES = 4096 };

// Proves membership of a job.
struct job_secret {
  uint8_t bytes[16];
};

struct bootstrap;

// Both are asked during a wait. The second is only until all ranks have come, as till then the root
// cannot tell that one of them never will.
struct lookouts {
  struct lookout always;
  struct lookout for_absentees;
};

// Starts a root in this process, unless NCCL_COMM_ID leaves that to rank 0.
ncclResult_t bootstrap_create_id(const struct config *config, ncclUniqueId *id);
// For ranks of one host that share a secret: each makes the same id for the same topic, and the
// first to join starts the root.
void bootstrap_derive_id(const struct job_secret *secret, uint64_t topic, ncclUniqueId *id);
// Refuses an id that bootstrap_create_id did not make. Under NCCL_COMM_ID, where each rank may make
// the id itself, the secret depends on the port alone.
ncclResult_t bootstrap_secret_of(const ncclUniqueId *id, struct job_secret *secret);
// For an id that no rank will join: ends its root, if that runs in this process. Accepts any bytes.
void bootstrap_discard(const ncclUniqueId *id);

// Does not wait for the other ranks.
ncclResult_t bootstrap_join(const struct config *config, const ncclUniqueId *id, int rank,
                            int rank_count, struct bootstrap **bootstrap);
void bootstrap_post_lookouts(struct bootstrap *bootstrap, struct lookouts lookouts);
// Fills `records` with every rank's record, in rank order. Fails on every rank, with the cause, if
// a rank is repeated or has left, if rank counts or record sizes differ, or at the time limit.
ncclResult_t bootstrap_all_gather(struct bootstrap *bootstrap, const void *record,
                                  size_t record_bytes, void *records);
// No all-gather can succeed after this, so the root ends. Accepts NULL.
void bootstrap_leave(struct bootstrap *bootstrap);

#endif
