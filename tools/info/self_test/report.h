// The self-test's results as text.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_REPORT_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_REPORT_H

#include <jansson.h>
#include <stdio.h>

// `run` is the "self_test" of the facts, and `result` one of its "cases".
void report_heading(const json_t *run, FILE *out);
void report_row(const json_t *run, const json_t *result, FILE *out);
void report_log(const json_t *result, FILE *out);
void report_totals(const json_t *run, FILE *out);

#endif
