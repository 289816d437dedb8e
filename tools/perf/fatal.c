#include "fatal.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client.h"

void fatal(enum exit_status status, const char *format, ...) {
  char reason[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reason, sizeof reason, format, arguments);
  va_end(arguments);
  fflush(stdout);
  fprintf(stderr, "%s: %s\n", program_invocation_short_name, reason);
  // Exit handlers could wait for kernels that wait for this rank.
  _exit((int)status);
}

void require(bool succeeded) {
  if (!succeeded) fatal(EXIT_FAILED, "%s", client_error());
}

void require_nccl(ncclResult_t result, const char *call) {
  if (result == ncclSuccess) return;
  fatal(EXIT_FAILED, "%s: %s: %s", call, ncclGetErrorString(result), ncclGetLastError(NULL));
}

void *allocate_array(size_t count, size_t element_bytes) {
  void *array = calloc(count, element_bytes);
  if (!array) fatal(EXIT_FAILED, "out of memory for %zu x %zu bytes", count, element_bytes);
  return array;
}

static void end_stalled_program(int signal_number) {
  static const char message[] = "Timeout: a step took longer than --timeout allows\n";
  const ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
  (void)written;
  (void)signal_number;
  _exit(EXIT_STALLED);
}

void expect_progress_within(int seconds) {
  if (seconds == 0) return;
  signal(SIGALRM, end_stalled_program);
  alarm((unsigned)seconds);
}
