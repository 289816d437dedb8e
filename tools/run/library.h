// Finds the library, and has the command's processes load it.
#ifndef PARTCCL_TOOLS_RUN_LIBRARY_H
#define PARTCCL_TOOLS_RUN_LIBRARY_H

#include <stdbool.h>

#include "run.h"

// `which` is "nccl", "rccl", a path, or NULL for the library that suits the machine.
struct path library_find(const char *which);

// Whether LD_PRELOAD, which has no way to quote, can hold this path.
bool library_can_preload(const struct path *library);

// Another path of the library, through a link in `directory`.
struct path library_link(const struct path *library, const char *directory);

void library_preload(const struct path *library);

#endif
