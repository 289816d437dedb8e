#include "core/thread.h"

#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>

#include "core/affinity.h"
#include "core/config.h"
#include "core/error.h"
#include "core/log.h"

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

// Lives on the creator's stack until `ready` is posted.
struct start {
  char name[THREAD_NAME_BYTES];
  const struct numa_map *numa;  // NULL keeps the creator's CPUs
  int numa_node;
  void *(*run)(void *);
  void *argument;
  int placement_error;
  sem_t ready;
};

// A thread places itself before it runs, so that its own helpers start from its final CPUs.
static void *place_and_run(void *argument) {
  struct start *start = argument;
  void *(*const run)(void *) = start->run;
  void *const run_argument = start->argument;
  pthread_setname_np(pthread_self(), start->name);
  if (start->numa) start->placement_error = affinity_widen_thread(start->numa, start->numa_node);
  sem_post(&start->ready);
  return run(run_argument);
}

static int create_and_await(pthread_t *thread, struct start *start) {
  sigset_t all;
  sigset_t callers;
  sigfillset(&all);
  sem_init(&start->ready, 0, 0);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  const int error = pthread_create(thread, NULL, place_and_run, start);
  pthread_sigmask(SIG_SETMASK, &callers, NULL);
  while (error == 0 && sem_wait(&start->ready) != 0) continue;
  sem_destroy(&start->ready);
  return error;
}

static atomic_int widening = CONFIG_UNSET;

void threads_configure(const struct config *config) {
  widening = config->widens_affinity;
}

static bool widens_affinity(void) {
  if (widening == CONFIG_UNSET) {
    struct config config;
    config_load_quietly(&config);
    threads_configure(&config);
  }
  return widening;
}

ncclResult_t thread_start_near(pthread_t *thread, const char *role, int numa_node,
                               void *(*run)(void *), void *argument) {
  struct start start = {.numa = widens_affinity() ? numa_map_of_host() : NULL,
                        .numa_node = numa_node,
                        .run = run,
                        .argument = argument};
  snprintf(start.name, sizeof start.name, "partccl-%s", role);
  const int error = create_and_await(thread, &start);
  if (error != 0) return FAIL_SYSTEM(error, "cannot start the %s thread", role);
  if (start.placement_error != 0) {
    INFO(SUBSYS_INIT, "%s keeps its creator's CPUs, as they cannot be changed (errno %d)",
         start.name, start.placement_error);
  }
  return ncclSuccess;
}

ncclResult_t thread_start(pthread_t *thread, const char *role, void *(*run)(void *),
                          void *argument) {
  return thread_start_near(thread, role, -1, run, argument);
}
