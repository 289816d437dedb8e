// What the tool finds out, as parts of one JSON document. docs/partccl-info.md lists the keys.
#ifndef PARTCCL_TOOLS_INFO_FACTS_H
#define PARTCCL_TOOLS_INFO_FACTS_H

#include <jansson.h>

#include "core/config.h"

// Adds "backend", "numa_nodes", "package_count" and "partitions", and "error" if discovery fails.
void facts_add_machine(json_t *facts, const struct config *config);
// Adds "versions". It names the GPU runtimes that are loaded, so it comes after the machine.
void facts_add_versions(json_t *facts);
// Adds "settings" and "runtime_variables".
void facts_add_settings(json_t *facts, const struct config *config);

#endif
