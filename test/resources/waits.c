// Rank 0 waits on its host for rank 1, which is stopped.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "holdings.h"
#include "scenario.h"
#include "tests.h"

enum event { ABORT, DEATH, CONTINUATION, EVENTS };

// Longer than a death takes to be noticed, and than an offer is waited for.
enum { HEAD_START = 500 * MILLISECOND, SHORT_STOP = 2600 * MILLISECOND, LONG_STOP = 125 * SECOND };

static const enum step waiting_steps[WAITS / EVENTS] = {STEP_LARGE, STEP_REGISTER, STEP_WINDOW,
                                                        STEP_SUSPEND};
static enum step step;
static enum event event;

static void *intervene(void *comm) {
  if (event == CONTINUATION) {
    pause_for(options.is_thorough ? LONG_STOP : SHORT_STOP);
  } else {
    pause_for(HEAD_START);
  }
  job->moment = now();
  if (event == ABORT) {
    MUST(ncclCommAbort(comm));
  } else {
    kill(job->pids[1], event == DEATH ? SIGKILL : SIGCONT);
  }
  return NULL;
}

static void await_stop_of_peer(void) {
  char status[TEXT_BYTES];
  snprintf(status, sizeof status, "/proc/%d/status", job->pids[1]);
  while (!find_in_file(status, "T (stopped)", NULL)) pause_for(MILLISECOND);
}

static void wait_for_stopped_peer(struct driver *driver) {
  await_stop_of_peer();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, intervene, driver->ranks[0].comm) == 0);
  // step_try would ask the handle for its state, which an abort has freed.
  const ncclResult_t result =
      event == ABORT ? step_call(&driver->ranks[0], step) : step_try(driver, step);
  const int64_t end = now();
  pthread_join(thread, NULL);
  // Registering is local, and does without a peer that does not answer.
  if (step == STEP_REGISTER || event == CONTINUATION) {
    MUST(result);
  } else {
    CHECK(result != ncclSuccess && end > job->moment);
    if (event == DEATH)
      CHECK(result == ncclRemoteError && strstr(ncclGetLastError(NULL), "rank 1"));
  }
  if (event == CONTINUATION) return;
  CHECK(end - job->moment < (event == ABORT ? SECOND : 2 * SECOND));
  if (event == ABORT) {
    driver->ranks[0].comm = NULL;
    kill(job->pids[1], SIGKILL);
  }
}

static void run(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  // The buffer must not have been shared yet.
  scenario_run(&driver, step == STEP_REGISTER ? STEP_DIRECT : step);
  if (number == 0) {
    wait_for_stopped_peer(&driver);
  } else {
    raise(SIGSTOP);
    MUST(step_try(&driver, step));
  }
  for (enum step next = step + 1; event == CONTINUATION && next < STEPS; next++)
    CHECK(step_take(&driver, next));
  scenario_end(&driver, false);
}

void test_wait(int variant) {
  step = waiting_steps[variant / EVENTS];
  event = variant % EVENTS;
  job_start((struct layout){2, 1, 1}, NULL, run);
  job_finish(event != CONTINUATION);
}
