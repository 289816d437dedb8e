// Peers' buffers that are mapped into this process. Only the courier's thread maps and unmaps them.
#ifndef PARTCCL_TRANSPORT_IMPORTS_H
#define PARTCCL_TRANSPORT_IMPORTS_H

#include "transport/site.h"

struct import;

// Gives the buffer's address here, or 0 if some device of this process cannot reach it.
ncclResult_t imports_accept(struct import **imports, const struct site *site,
                            const struct parcel *offer, uint64_t *address);
void imports_retract(struct import **imports, const struct parcel *notice);
// Unmaps what was retracted. Where that waits for kernels, it prefers a moment when none runs.
void imports_tidy(struct import **imports, bool (*is_idle)(void *context), void *context);
void imports_release(struct import **imports);

// Any thread may keep a buffer mapped beyond its retraction. NULL if it is gone already.
struct import *imports_hold(struct import **imports, int sender, uint64_t number);
void import_let_go(struct import *import);
char *import_base(const struct import *import);
bool import_is_retracted(const struct import *import);

#endif
