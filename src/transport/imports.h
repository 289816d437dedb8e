// Peers' buffers that are mapped into this process. Only the courier's thread uses the list.
#ifndef PARTCCL_TRANSPORT_IMPORTS_H
#define PARTCCL_TRANSPORT_IMPORTS_H

#include "transport/site.h"

struct import;

// Gives the buffer's address here, or 0.
uint64_t imports_accept(struct import **imports, const struct site *site,
                        const struct parcel *offer);
void imports_retract(struct import **imports, const struct parcel *notice);
// Unmaps what was retracted. Where that waits for kernels, it prefers a moment when none runs.
void imports_tidy(struct import **imports, bool (*is_idle)(void *context), void *context);
void imports_release(struct import **imports);

#endif
