#include "core/thread.h"

#include <signal.h>
#include <stdio.h>

#include "core/error.h"

enum { THREAD_NAME_BYTES = 16 };

static pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;

void process_lock(void) {
  pthread_mutex_lock(&process_mutex);
}

void process_unlock(void) {
  pthread_mutex_unlock(&process_mutex);
}

// A child must not inherit the lock from a thread that it does not have. Registering before
// anyone else makes fork take this lock last, as everyone must.
__attribute__((constructor(101))) static void hold_lock_across_fork(void) {
  pthread_atfork(process_lock, process_unlock, process_unlock);
}

ncclResult_t thread_start(pthread_t *thread, const char *role, void *(*run)(void *),
                          void *argument) {
  sigset_t all;
  sigset_t callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  const int error = pthread_create(thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
  if (error != 0) return FAIL_SYSTEM(error, "cannot start the %s thread", role);

  char name[THREAD_NAME_BYTES];
  snprintf(name, sizeof name, "partccl-%s", role);
  pthread_setname_np(*thread, name);
  return ncclSuccess;
}
