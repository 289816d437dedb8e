// Chooses the back end, and keeps each thread's error text.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "backend.h"

enum { ERROR_BYTES = 512 };

static const struct backend {
  const struct client *client;
  enum runtime_state (*start)(void);
  // A runtime that is loaded in vain would make the library take this for a GPU program.
  const char *only_try_if_exists;
} backends[] = {
#ifdef PARTCCL_HAVE_HIP
    {&client_hip, client_hip_start, "/dev/kfd"},
#endif
#ifdef PARTCCL_HAVE_CUDA
    {&client_cuda, client_cuda_start, NULL},
#endif
    {&client_cpu, NULL, NULL},
};
enum { BACKEND_COUNT = sizeof backends / sizeof *backends };

static _Thread_local char error_text[ERROR_BYTES];
static const struct client *chosen;
static char why_none_was_chosen[ERROR_BYTES];

const char *client_error(void) {
  return error_text;
}

bool client_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error_text, sizeof error_text, format, arguments);
  va_end(arguments);
  return false;
}

static enum runtime_state start(const struct backend *backend) {
  return backend->start ? backend->start() : RUNTIME_READY;
}

static const struct client *first_present(void) {
  for (const struct backend *backend = backends; backend < backends + BACKEND_COUNT; backend++) {
    if (backend->only_try_if_exists && access(backend->only_try_if_exists, F_OK) != 0) continue;
    const enum runtime_state state = start(backend);
    if (state != RUNTIME_ABSENT) return state == RUNTIME_READY ? backend->client : NULL;
  }
  return NULL;
}

static const struct client *named(const char *name) {
  for (const struct backend *backend = backends; backend < backends + BACKEND_COUNT; backend++) {
    if (strcasecmp(name, backend->client->name) != 0) continue;
    return start(backend) == RUNTIME_READY ? backend->client : NULL;
  }
  if (strcasecmp(name, "cuda") == 0 || strcasecmp(name, "hip") == 0) {
    client_fail("PARTCCL_BACKEND=%s, but this program was built without that back end", name);
  } else {
    client_fail("PARTCCL_BACKEND=%s is not one of auto, hip, cuda and cpu", name);
  }
  return NULL;
}

static void choose(void) {
  const char *name = getenv("PARTCCL_BACKEND");
  chosen = name && *name && strcasecmp(name, "auto") != 0 ? named(name) : first_present();
  snprintf(why_none_was_chosen, sizeof why_none_was_chosen, "%s", error_text);
}

const struct client *client_open(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, choose);
  if (!chosen) client_fail("%s", why_none_was_chosen);
  return chosen;
}
