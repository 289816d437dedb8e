// An error is described once, where its cause is known, and passed up as a code.
#ifndef PARTCCL_CORE_ERROR_H
#define PARTCCL_CORE_ERROR_H

#include <stdbool.h>

#include "nccl.h"

enum { ERROR_TEXT_BYTES = 512 };

// Logs a warning and keeps its text. A non-zero `system_error` appends that errno's description.
void error_report(const char *file, int line, int system_error, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

// Makes an error that has been logged before the latest again.
void error_restate(const char message[ERROR_TEXT_BYTES]);

// The latest error of this thread, and that of the process. The text is the thread's own copy.
const char *error_text_of_thread(void);
const char *error_text_of_process(void);

#define FAIL(code, ...) (error_report(__FILE_NAME__, __LINE__, 0, __VA_ARGS__), (code))
#define FAIL_SYSTEM(system_error, ...) \
  (error_report(__FILE_NAME__, __LINE__, (system_error), __VA_ARGS__), ncclSystemError)
#define FAIL_NO_MEMORY() FAIL(ncclSystemError, "out of host memory in %s", __func__)

// For a value from another process.
static inline bool is_error(unsigned value) {
  return value != ncclSuccess && value != ncclInProgress && value < ncclNumResults;
}

static inline void keep_first_error(ncclResult_t *first, ncclResult_t result) {
  if (*first == ncclSuccess) *first = result;
}

#define TRY(call)                           \
  do {                                      \
    const ncclResult_t tried = (call);      \
    if (tried != ncclSuccess) return tried; \
  } while (0)

#endif
