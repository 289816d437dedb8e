// Draws NUMA nodes, packages, partitions and engines.
#ifndef PARTCCL_TOOLS_INFO_TREE_H
#define PARTCCL_TOOLS_INFO_TREE_H

#include <jansson.h>
#include <stdio.h>

void tree_print(const json_t *facts, FILE *out);

#endif
