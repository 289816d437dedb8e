// Runs the cases, and writes the report.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_SELF_TEST_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_SELF_TEST_H

#include <jansson.h>

#include "options.h"

// Adds "self_test" to the facts.
enum exit_status self_test_run(const struct options *options, json_t *facts);

#endif
