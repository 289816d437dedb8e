#include "core/log_output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "core/thread.h"

// Under the process lock.
static int stream = STDERR_FILENO;
static int file = -1;
static char file_path[PATH_MAX];

void log_append_host(struct text *text) {
  char host[HOST_NAME_MAX + 1] = "unknown";
  gethostname(host, sizeof host);
  text_append(text, "%.*s", (int)strcspn(host, "./"), host);
}

static void expand_pattern(const char *pattern, struct text *path) {
  struct span rest = span_of(pattern);
  while (rest.length > 0) {
    if (span_skip(&rest, "%h")) {
      log_append_host(path);
    } else if (span_skip(&rest, "%p")) {
      text_append(path, "%d", getpid());
    } else if (span_skip(&rest, "%%")) {
      text_append(path, "%%");
    } else {
      text_append(path, "%c", *rest.chars++);
      rest.length--;
    }
  }
}

static int replace_file(const char path[PATH_MAX]) {
  if (file >= 0) close(file);
  file = -1;
  memcpy(file_path, path, sizeof file_path);
  if (path[0] == '\0') return 0;
  // Appending keeps the lines whole where several processes share the file.
  file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
  return file < 0 ? errno : 0;
}

int log_output_choose(const char *pattern, int standard_stream) {
  char path[PATH_MAX] = "";
  struct text text = TEXT_IN(path);
  expand_pattern(pattern, &text);

  process_lock();
  stream = standard_stream;
  const int error = strcmp(path, file_path) == 0 ? 0 : replace_file(path);
  process_unlock();
  return error;
}

// A reader that has gone, such as `head`, must not end the program from inside the library.
static void write_without_sigpipe(int descriptor, const struct text *text) {
  sigset_t pipe_signal;
  sigset_t callers;
  sigemptyset(&pipe_signal);
  sigaddset(&pipe_signal, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal, &callers);
  if (TEMP_FAILURE_RETRY(write(descriptor, text->chars, text->length)) < 0 && errno == EPIPE) {
    sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
  }
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

void log_output_line(const char *line) {
  char escaped[LOG_LINE_BYTES * (sizeof "\\x00" - 1)] = "";
  struct text text = TEXT_IN(escaped);
  for (const unsigned char *next = (const unsigned char *)line; *next != '\0'; next++) {
    const bool is_control = *next < ' ' || *next == 0x7f;
    text_append(&text, is_control ? "\\x%02x" : "%c", *next);
  }
  text_append(&text, "\n");

  process_lock();
  write_without_sigpipe(file >= 0 ? file : stream, &text);
  process_unlock();
}
