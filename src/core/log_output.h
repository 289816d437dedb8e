// Where log lines go: a standard stream or the file that NCCL_DEBUG_FILE names.
#ifndef PARTCCL_CORE_LOG_OUTPUT_H
#define PARTCCL_CORE_LOG_OUTPUT_H

#include "core/text.h"

// Sends lines to the file that `pattern` gives, or to `standard_stream` if the pattern is empty.
// Returns 0, or the errno of a file that does not open; lines then go to the stream.
int log_output_choose(const char *pattern, int standard_stream);
// Writes one line in one piece, with control characters escaped.
void log_output_line(const char *line);
// The name of this host, up to the first dot.
void log_append_host(struct text *text);

enum { LOG_LINE_BYTES = 1024 };

#endif
