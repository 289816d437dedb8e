// Text in JSON documents, which is all that this tool prints.
#ifndef PARTCCL_TOOLS_INFO_TEXTS_H
#define PARTCCL_TOOLS_INFO_TEXTS_H

#include <jansson.h>

#include "core/text.h"

// A string of any bytes. Control characters become \xNN, and so do all bytes outside ASCII unless
// the whole is UTF-8.
json_t *json_of_span(struct span text);
json_t *json_of_text(const char *text);

// "" and 0 if the object lacks the key.
const char *text_at(const json_t *object, const char *key);
int number_at(const json_t *object, const char *key);

#endif
