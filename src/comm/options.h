// A communicator's options, from the caller's ncclConfig_t and the settings, which win.
#ifndef PARTCCL_COMM_OPTIONS_H
#define PARTCCL_COMM_OPTIONS_H

#include "coll/crew.h"

// Gives the fields that are checked, and leaves the others unset. `given` may be NULL, and may come
// from a program built against an older or newer header.
ncclResult_t options_read(const ncclConfig_t *given, ncclConfig_t *wishes);
bool options_block(const ncclConfig_t *wishes, const struct config *config);
void options_resolve(const ncclConfig_t *wishes, const struct config *config, int rank,
                     struct seat_options *options);

#endif
