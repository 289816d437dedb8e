// The user's live communicators, and who waits for whom in them.
#ifndef PARTCCL_TOOLS_INFO_STATUS_H
#define PARTCCL_TOOLS_INFO_STATUS_H

#include <jansson.h>
#include <stdio.h>

// Adds "communicators".
void status_add(json_t *facts);
void status_print(const json_t *facts, FILE *out);

#endif
