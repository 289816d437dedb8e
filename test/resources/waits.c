// Rank 0 waits on its host for rank 1, which is stopped or has left.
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

// It has issued its call, and waits for rank 1 too.
static void *die_soon(void *unused) {
  pause_for(HEAD_START);
  job->moment = now();
  raise(SIGKILL);
  return unused;
}

static void run_beside_a_stop(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  scenario_run(&driver, STEP_LARGE);
  if (number == 1) raise(SIGSTOP);
  await_stop_of_peer();
  pthread_t thread;
  if (number == 2) CHECK(pthread_create(&thread, NULL, die_soon, NULL) == 0);
  CHECK(step_try(&driver, step) == ncclRemoteError && strstr(ncclGetLastError(NULL), "rank 2"));
  CHECK(now() - job->moment < 2 * SECOND);
  kill(job->pids[1], SIGKILL);
  scenario_end(&driver, true);
}

void test_death_beside_a_stop(int variant) {
  step = variant == 0 ? STEP_LARGE : STEP_MESSAGES;
  job_start((struct layout){3, 1, 1}, NULL, run_beside_a_stop);
  job_finish(true);
}

static void run_many_offers(int number) {
  enum { BUFFERS = 8, BYTES = 4 << 20 };
  struct driver driver;
  driver_open(&driver, number, true);
  scenario_run(&driver, STEP_GROUP);
  if (number == 1) raise(SIGSTOP);
  struct rank *rank = &driver.ranks[0];
  void *buffers[BUFFERS];
  MUST(ncclGroupStart());
  for (int i = 0; i < BUFFERS; i++) {
    MUST(ncclMemAlloc(&buffers[i], BYTES));
    MUST(ncclSend(buffers[i], BYTES, ncclInt8, 1, rank->comm, rank->stream));
  }
  await_stop_of_peer();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, intervene, rank->comm) == 0);
  ncclGroupEnd();
  CHECK(job->moment != 0 && now() - job->moment < SECOND);
  pthread_join(thread, NULL);
  kill(job->pids[1], SIGKILL);
  for (int i = 0; i < BUFFERS; i++) MUST(ncclMemFree(buffers[i]));
  rank->comm = NULL;
  scenario_end(&driver, true);
}

void test_abort_amid_offers(int variant) {
  (void)variant;
  event = ABORT;
  job_start((struct layout){2, 1, 1}, NULL, run_many_offers);
  job_finish(true);
}

static void run_blame(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  scenario_run(&driver, STEP_LARGE);
  if (number == 2) raise(SIGKILL);
  if (number == 1) MUST(ncclCommRevoke(driver.ranks[0].comm, 0));
  if (number == 0) {
    pause_for(2 * SECOND);
    CHECK(step_try(&driver, STEP_SUSPEND) == ncclRemoteError &&
          strstr(ncclGetLastError(NULL), "rank 2 has died"));
    job->moment = now();
  }
  while (job->moment == 0) pause_for(MILLISECOND);
  scenario_end(&driver, true);
}

// A rank that has revoked may only have been the first to see a death.
void test_blame(int variant) {
  (void)variant;
  job_start((struct layout){3, 1, 1}, NULL, run_blame);
  job_finish(true);
}
