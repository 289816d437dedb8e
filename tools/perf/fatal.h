// Ends the program when it cannot go on. mpirun then ends the other processes.
#ifndef PARTCCL_TOOLS_PERF_FATAL_H
#define PARTCCL_TOOLS_PERF_FATAL_H

#include <stdbool.h>
#include <stddef.h>

#include "nccl.h"

enum exit_status { EXIT_WRONG_RESULTS = 1, EXIT_USAGE = 2, EXIT_FAILED = 3, EXIT_STALLED = 4 };

_Noreturn void fatal(enum exit_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

// Takes what a function of the client returned.
void require(bool succeeded);

void require_nccl(ncclResult_t result, const char *call);
#define NCCL(function, ...) require_nccl(function(__VA_ARGS__), #function)

// Zeroed, and never NULL.
void *allocate_array(size_t count, size_t element_bytes);

// Ends the program unless it is called again within `seconds`. 0 sets no limit.
void expect_progress_within(int seconds);

#endif
