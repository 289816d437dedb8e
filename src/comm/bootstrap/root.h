// The roots that run in this process, each a server on a thread of its own.
#ifndef PARTCCL_COMM_BOOTSTRAP_ROOT_H
#define PARTCCL_COMM_BOOTSTRAP_ROOT_H

#include "comm/bootstrap/address.h"
#include "comm/bootstrap/bootstrap.h"

struct root;

// Fills in the port, if that was 0. `keeper` is as in a unique id. ncclInProgress if a local
// address has a root already.
ncclResult_t root_start(union address *address, const struct job_secret *secret, uint32_t keeper,
                        int timeout_seconds);

// For a rank: the newest root with that secret, or NULL if it runs elsewhere.
struct root *root_hold(const struct job_secret *secret);
// For that rank, once its connection is closed. The last to release a root that expects no more
// ranks waits for its end; any other root cleans up after itself. Accepts NULL.
void root_release(struct root *root);
// Ends the root with that secret, if there is one here and no rank holds it.
void root_discard(const struct job_secret *secret);

#endif
