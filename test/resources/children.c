// The library as a guest in a process that forks and takes signals.
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "holdings.h"
#include "scenario.h"
#include "tests.h"

enum deed { DESTROYS_AT_EXIT, ABORTS, CALLS, MAKES_ITS_OWN, DEEDS };

static ncclComm_t inherited;
static atomic_bool is_done;

// Sanitizers' handlers would look for the threads that a child does not have.
static void destroy_at_exit(void) {
  MUST(ncclCommDestroy(inherited));
  if (SANITIZED) _exit(0);
}

static void make_own_communicator(void) {
  setenv("PARTCCL_BACKEND", "cpu", 1);
  ncclComm_t comms[2];
  int *values = NULL;
  MUST(ncclCommInitAll(comms, 2, NULL));
  MUST(ncclMemAlloc((void **)&values, 2 * sizeof *values));
  ncclWindow_t windows[2];
  MUST(ncclGroupStart());
  for (int rank = 0; rank < 2; rank++) {
    values[rank] = rank + 3;
    MUST(ncclCommWindowRegister(comms[rank], &values[rank], sizeof(int), &windows[rank], 0));
    MUST(ncclAllReduce(&values[rank], &values[rank], 1, ncclInt32, ncclSum, comms[rank], NULL));
  }
  MUST(ncclGroupEnd());
  CHECK(values[0] == 7 && values[1] == 7);
  for (int rank = 0; rank < 2; rank++) MUST(ncclCommDestroy(comms[rank]));
  MUST(ncclMemFree(values));
}

static void act_as_child(enum deed deed) {
  alarm(30);
  int value = 0;
  if (deed == DESTROYS_AT_EXIT) {
    atexit(destroy_at_exit);
    exit(0);
  }
  if (deed == ABORTS) MUST(ncclCommAbort(inherited));
  if (deed == CALLS) {
    CHECK(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, inherited, NULL) ==
          ncclInvalidUsage);
    CHECK(strstr(ncclGetLastError(NULL), "fork"));
  }
  if (deed == MAKES_ITS_OWN) make_own_communicator();
  _exit(0);
}

static void *fork_children(void *unused) {
  for (int count = 0; !is_done || count < DEEDS; count++) {
    const pid_t child = fork();
    if (child == 0) act_as_child(count % DEEDS);
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
  }
  return unused;
}

static void live_beside_children(int number) {
  struct driver lasting;
  struct driver busy;
  driver_open(&lasting, number, true);
  driver_open(&busy, number, true);
  scenario_run(&lasting, STEP_PUT);
  inherited = lasting.ranks[0].comm;
  pthread_t forker;
  CHECK(pthread_create(&forker, NULL, fork_children, NULL) == 0);
  const int64_t end = now() + (options.is_thorough ? 20 * SECOND : SECOND / 2);
  do {
    scenario_run(&busy, STEPS);
    scenario_end(&busy, false);
  } while (sum_over_drivers(number, now() > end) == 0);
  is_done = true;
  pthread_join(forker, NULL);
  for (enum step step = STEP_PUT; step < STEPS; step++) CHECK(step_take(&lasting, step));
  scenario_end(&lasting, false);
}

void test_children_break_nothing(int variant) {
  (void)variant;
  job_run((struct layout){2, 1, 1}, live_beside_children);
}

static bool is_socket_or_shared_memory(const char *path) {
  char target[PATH_MAX] = "";
  return readlink(path, target, sizeof target - 1) > 0 &&
         (strstr(target, "socket:") || strstr(target, "memfd:partccl"));
}

static void outlive_parent(long sockets_of_others) {
  alarm(30);
  CHECK(count_entries("/proc/self/fd", is_socket_or_shared_memory) <= sockets_of_others);
  CHECK(!find_in_file("/proc/self/maps", "memfd:partccl", NULL));
  job->moment = now();
  while (job->moment != 0) pause_for(MILLISECOND);
  _exit(0);
}

// The survivor first needs the dead rank's courier, and then its place on the board.
static void die_beside_child(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  const long sockets_of_others = count_entries("/proc/self/fd", is_socket_or_shared_memory);
  scenario_run(&driver, STEP_LARGE);
  if (number == 1 && fork() == 0) outlive_parent(sockets_of_others);
  while (job->moment == 0) pause_for(MILLISECOND);
  if (number == 1) raise(SIGKILL);
  CHECK(step_try(&driver, STEP_LARGE) == ncclRemoteError &&
        strstr(ncclGetLastError(NULL), "rank 1"));
  CHECK(now() - job->moment < (int64_t)2 * SECOND);
  job->moment = 0;
  scenario_end(&driver, true);
}

void test_children_hide_no_death(int variant) {
  (void)variant;
  job_start((struct layout){2, 1, 1}, NULL, die_beside_child);
  job_finish(true);
}

static unsigned long long read_mask(const char *directory, const char *file, const char *label,
                                    int base) {
  char path[PATH_MAX];
  char digits[TEXT_BYTES];
  snprintf(path, sizeof path, "%s/%s", directory, file);
  return find_in_file(path, label, digits) ? strtoull(digits, NULL, base) : ULLONG_MAX;
}

static bool is_helper_open_to_signals(const char *path) {
  const unsigned long long usual = (1ULL << (SIGINT - 1)) | (1ULL << (SIGTERM - 1)) |
                                   (1ULL << (SIGALRM - 1)) | (1ULL << (SIGCHLD - 1));
  return is_helper_thread(path) && (read_mask(path, "status", "SigBlk:", 16) & usual) != usual;
}

static bool survives_exec(const char *path) {
  return (read_mask("/proc/self/fdinfo", basename(path), "flags:", 8) & O_CLOEXEC) == 0;
}

// Leaves out the C library's own signals.
static unsigned long long caught_signals(void) {
  return read_mask("/proc/self", "status", "SigCgt:", 16) & INT_MAX;
}

static void warn_into_closed_pipe(void) {
  int ends[2];
  const int saved = dup(STDERR_FILENO);
  CHECK(saved >= 0 && pipe(ends) == 0);
  close(ends[0]);
  CHECK(dup2(ends[1], STDERR_FILENO) >= 0);
  const ncclResult_t result = ncclGetVersion(NULL);
  CHECK(dup2(saved, STDERR_FILENO) >= 0 && result == ncclInvalidArgument);
}

static void ignore(int signal) {
  (void)signal;
}

static void live_among_signals(int number) {
  unsetenv("NCCL_DEBUG");
  struct driver driver;
  driver_open(&driver, number, true);
  CHECK(signal(SIGPIPE, SIG_DFL) != SIG_ERR);
  // Without SA_RESTART, so that calls give EINTR.
  CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL) == 0);
  const unsigned long long caught = caught_signals();
  const long surviving = count_entries("/proc/self/fd", survives_exec);
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
  for (int round = 0; round < 3; round++) {
    scenario_end(&driver, round % 2);
    scenario_run(&driver, STEPS);
  }
  CHECK(count_entries("/proc/self/task", is_helper_thread) > 0);
  CHECK(count_entries("/proc/self/task", is_helper_open_to_signals) == 0);
  CHECK(count_entries("/proc/self/fd", survives_exec) == surviving);
  CHECK(caught_signals() == caught);
  warn_into_closed_pipe();
  scenario_end(&driver, false);
}

void test_signals(int variant) {
  (void)variant;
  job_run((struct layout){2, 1, 1}, live_among_signals);
}
