#include "core/error.h"

#include <errno.h>
#include <string.h>

#include "core/log.h"
#include "core/text.h"
#include "core/thread.h"

static char latest_of_process[ERROR_TEXT_BYTES];
static _Thread_local char latest_of_thread[ERROR_TEXT_BYTES];

void error_restate(const char message[ERROR_TEXT_BYTES]) {
  memcpy(latest_of_thread, message, ERROR_TEXT_BYTES);
  process_lock();
  memcpy(latest_of_process, message, ERROR_TEXT_BYTES);
  process_unlock();
}

void error_report(const char *file, int line, int system_error, const char *format, ...) {
  const int callers_errno = errno;
  // Not written in place, as an argument may be this thread's previous text.
  char message[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(message);
  va_list arguments;
  va_start(arguments, format);
  text_append_list(&text, format, arguments);
  va_end(arguments);
  if (system_error != 0) text_append_errno(&text, system_error);

  error_restate(message);
  log_write_warning(file, line, "%s", message);
  errno = callers_errno;
}

const char *error_text_of_thread(void) {
  return latest_of_thread;
}

const char *error_text_of_process(void) {
  static _Thread_local char copy[ERROR_TEXT_BYTES];
  process_lock();
  memcpy(copy, latest_of_process, sizeof copy);
  process_unlock();
  return copy;
}
