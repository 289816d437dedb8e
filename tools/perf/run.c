#include "run.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fatal.h"

struct worker_thread {
  pthread_t id;
  struct worker worker;
  size_t (*work)(const struct worker *worker);
};

static void *run_worker(void *argument) {
  const struct worker_thread *thread = argument;
  thread->work(&thread->worker);
  return NULL;
}

int run_workers(const struct options *options, size_t (*work)(const struct worker *worker)) {
  setlinebuf(stdout);
  struct job job = job_create(options);

  struct worker_thread *threads = allocate_array((size_t)options->threads, sizeof *threads);
  for (int i = 0; i < options->threads; i++) {
    threads[i] = (struct worker_thread){.worker = job_worker(&job, i), .work = work};
  }
  for (int i = 1; i < options->threads; i++) {
    const int error = pthread_create(&threads[i].id, NULL, run_worker, &threads[i]);
    if (error) fatal(EXIT_FAILED, "cannot start thread %d: %s", i, strerror(error));
  }
  const size_t wrong = work(&threads[0].worker);
  for (int i = 1; i < options->threads; i++) pthread_join(threads[i].id, NULL);
  free(threads);

  job_destroy(&job);
  return wrong ? EXIT_WRONG_RESULTS : EXIT_SUCCESS;
}
