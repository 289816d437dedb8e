#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fatal.h"
#include "sweep.h"

struct worker_thread {
  pthread_t id;
  struct worker worker;
};

static void *run_worker(void *worker) {
  sweep_run(worker);
  return NULL;
}

int main(int argc, char **argv) {
  setlinebuf(stdout);
  const struct options options = options_parse(argc, argv);
  struct job job = job_create(&options);

  struct worker_thread *threads = allocate_array((size_t)options.threads, sizeof *threads);
  for (int i = 0; i < options.threads; i++) threads[i].worker = job_worker(&job, i);
  for (int i = 1; i < options.threads; i++) {
    const int error = pthread_create(&threads[i].id, NULL, run_worker, &threads[i].worker);
    if (error) fatal(EXIT_FAILED, "cannot start thread %d: %s", i, strerror(error));
  }
  const size_t wrong = sweep_run(&threads[0].worker);
  for (int i = 1; i < options.threads; i++) pthread_join(threads[i].id, NULL);
  free(threads);

  job_destroy(&job);
  return wrong ? EXIT_WRONG_RESULTS : EXIT_SUCCESS;
}
