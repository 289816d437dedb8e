// Reads from the library's log which way a case really went.
#ifndef PARTCCL_TOOLS_INFO_SELF_TEST_LOG_H
#define PARTCCL_TOOLS_INFO_SELF_TEST_LOG_H

#include <jansson.h>

#include "core/text.h"
#include "self_test/cases.h"

// Describes the paths and queues that were used. False if they are not those of the case.
bool log_shows_case(struct span log, const struct test_case *test, bool on_amd, struct text *route);

// The lines for the report, as an array: of a long log, the start, the end and the first warnings.
json_t *log_excerpt(struct span log);

#endif
