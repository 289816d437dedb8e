// The results on standard output, in nccl-tests' layout: every line but a row starts with #.
#ifndef PARTCCL_TOOLS_PERF_TABLE_H
#define PARTCCL_TOOLS_PERF_TABLE_H

#include "results.h"

void table_print_run(const struct job *job, const struct library *library);
void table_print_headings(const struct options *options, enum operation_id operation,
                          enum buffer_kind buffer_kind);
void table_print_skipped(enum operation_id operation, const char *reason);
void table_print_small_groups(int calls);
void table_print_row(const struct options *options, const struct row *row);
void table_print_summary(const struct summary *summary);

#endif
