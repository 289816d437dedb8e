// The facts as text: the versions, the tree and the settings.
#ifndef PARTCCL_TOOLS_INFO_OVERVIEW_H
#define PARTCCL_TOOLS_INFO_OVERVIEW_H

#include <jansson.h>
#include <stdio.h>

void overview_print(const json_t *facts, FILE *out);

#endif
