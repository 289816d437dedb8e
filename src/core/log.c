#include "core/log.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "core/config.h"
#include "core/flavor.h"
#include "core/hash.h"
#include "core/log_output.h"
#include "core/text.h"
#include "core/thread.h"

enum { REMEMBERED_TEXTS = 1024 };

static atomic_bool configured;
static atomic_int level;
static atomic_int info_subsystems;  // none unless the level is INFO
static _Thread_local int device_ordinal;

// A warning has a place in the source; information has none.
__attribute__((format(printf, 3, 0))) static void write_line(const char *file, int line,
                                                             const char *format,
                                                             va_list arguments) {
  const int callers_errno = errno;
  char chars[LOG_LINE_BYTES] = "";
  struct text text = TEXT_IN(chars);
  log_append_host(&text);
  text_append(&text, ":%d:%d [%d] ", getpid(), gettid(), device_ordinal);
  if (file) {
    text_append(&text, "%s:%d NCCL WARN ", file, line);
  } else {
    text_append(&text, "NCCL INFO ");
  }
  text_append_list(&text, format, arguments);
  log_output_line(chars);
  errno = callers_errno;
}

// Not through WARN, which may itself be configuring the log.
__attribute__((format(printf, 1, 2))) static void warn_of_own_file(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(__FILE_NAME__, __LINE__, format, arguments);
  va_end(arguments);
}

void log_configure(const struct config *config) {
  const int error =
      log_output_choose(config->debug_level >= DEBUG_WARN ? config->debug_file : "",
                        config->debug_level == DEBUG_UNSET ? STDERR_FILENO : STDOUT_FILENO);
  level = config->debug_level;
  info_subsystems = config->debug_level >= DEBUG_INFO ? config->debug_subsystems : 0;
  configured = true;
  if (error == 0) return;

  char reason[LOG_LINE_BYTES] = "";
  struct text text = TEXT_IN(reason);
  text_append_errno(&text, error);
  warn_of_own_file("cannot write to NCCL_DEBUG_FILE=%s%s", config->debug_file, reason);
}

__attribute__((cold, noinline)) static void configure_from_settings(void) {
  const int callers_errno = errno;
  struct config config;
  config_load_quietly(&config);
  log_configure(&config);
  errno = callers_errno;
}

static void ensure_configured(void) {
  if (!configured) configure_from_settings();
}

bool log_wants_info(enum log_subsystem subsystem) {
  ensure_configured();
  return (info_subsystems & (int)subsystem) != 0;
}

static bool wants_warnings(void) {
  ensure_configured();
  return level != DEBUG_NONE;
}

void log_write_info(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  write_line(NULL, 0, format, arguments);
  va_end(arguments);
}

void log_write_warning(const char *file, int line, const char *format, ...) {
  if (!wants_warnings()) return;
  va_list arguments;
  va_start(arguments, format);
  write_line(file, line, format, arguments);
  va_end(arguments);
}

// Forgets the oldest texts, so that memory stays bounded.
static bool is_new(const char *message) {
  static uint64_t hashes[REMEMBERED_TEXTS];
  static size_t total;
  const uint64_t hash = hash_text(message);
  bool seen = false;
  process_lock();
  for (size_t i = 0; i < REMEMBERED_TEXTS && i < total; i++) seen |= hashes[i] == hash;
  if (!seen) hashes[total++ % REMEMBERED_TEXTS] = hash;
  process_unlock();
  return !seen;
}

__attribute__((format(printf, 2, 0))) static void write_once(bool is_warning, const char *format,
                                                             va_list arguments) {
  char message[LOG_LINE_BYTES] = "";
  struct text text = TEXT_IN(message);
  text_append_list(&text, format, arguments);
  if (!is_new(message)) return;
  if (is_warning) {
    WARN("%s", message);
  } else {
    log_write_info("%s", message);
  }
}

void log_setting_warning(const char *format, ...) {
  if (!wants_warnings()) return;
  va_list arguments;
  va_start(arguments, format);
  write_once(true, format, arguments);
  va_end(arguments);
}

void log_setting_info(const char *format, ...) {
  if (!log_wants_info(SUBSYS_ENV)) return;
  va_list arguments;
  va_start(arguments, format);
  write_once(false, format, arguments);
  va_end(arguments);
}

void log_set_device(int ordinal) {
  device_ordinal = ordinal;
}

void log_banner(void) {
  static atomic_bool printed;
  ensure_configured();
  if (level < DEBUG_VERSION || atomic_exchange(&printed, true)) return;

  char banner[LOG_LINE_BYTES] = "";
  struct text text = TEXT_IN(banner);
  text_append(&text, "%s version %d.%d.%d+partccl%s", library_flavor.name, NCCL_MAJOR, NCCL_MINOR,
              NCCL_PATCH, PARTCCL_VERSION);
  if (level >= DEBUG_INFO) {
    log_write_info("%s", banner);
  } else {
    log_output_line(banner);
  }
}
