// The results as JSON. A regular file is a whole document after every row, so that a run that is
// cut short leaves what it had measured.
#ifndef PARTCCL_TOOLS_PERF_JSON_H
#define PARTCCL_TOOLS_PERF_JSON_H

#include <stdio.h>

#include "results.h"

struct json_file {
  FILE *stream;
  const struct options *options;
  bool is_regular;
  bool has_rows;
};

struct json_file json_open(const struct job *job, const struct library *library,
                           const struct floor *floor);
void json_add_row(struct json_file *file, const struct row *row);
void json_close(struct json_file *file, const struct summary *summary);

#endif
