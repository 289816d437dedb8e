// A communicator's options, from the caller's ncclConfig_t and the settings, which win.
#ifndef PARTCCL_COMM_OPTIONS_H
#define PARTCCL_COMM_OPTIONS_H

#include "coll/crew.h"

// `given` may be NULL, and may come from a program built against an older or newer header.
ncclResult_t options_resolve(const ncclConfig_t *given, const struct config *config, int rank,
                             struct seat_options *options);

#endif
