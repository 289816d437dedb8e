// Whether a rank depends on one that has died, from what the hosts know. Its kernels would say so,
// but under MPS a death can leave them failed or hung.
#ifndef PARTCCL_COLL_WATCH_LOSSES_H
#define PARTCCL_COLL_WATCH_LOSSES_H

#include "transport/bulletin.h"

// The rank has issued a call whose counterpart the dead one never did.
bool losses_outran(const struct bulletin *bulletin, int rank, int dead);
// For a rank whose latest launch or replay has not ended: the dead one cannot have finished its
// part before that began, so it is either lost or about to end. Messages of up to
// `most_ring_bytes` do not wait for their other end.
bool losses_needs_company(const struct issue_log *log, int dead, uint64_t most_ring_bytes);

#endif
