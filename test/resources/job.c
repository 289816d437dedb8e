#include "job.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests.h"

struct job *job;
static void (*body_of_job)(int driver);

int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec * SECOND) + (time.tv_nsec / 1000);
}

void pause_for(int64_t microseconds) {
  const int64_t end = now() + microseconds;
  for (int64_t left = microseconds; left > 0; left = end - now()) usleep(left);
}

void complain(const char *format, ...) {
  char text[4 * TEXT_BYTES];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(STDOUT_FILENO, "FAILED %s: %s\n", test_name, text);
  if (job) job->has_failed = true;
}

void give_up(const char *file, int line, const char *what, const char *detail) {
  complain("%s:%d: %s %s", file, line, what, detail);
  _exit(1);
}

int process_of(int driver) {
  return driver / job->layout.drivers_each;
}

bool leads_process(int driver) {
  return driver % job->layout.drivers_each == 0;
}

void barrier(void) {
  const unsigned count = job->driver_count;
  const unsigned goal = ((job->arrivals++ / count) + 1) * count;
  if (job->arrivals >= goal) syscall(SYS_futex, &job->arrivals, FUTEX_WAKE, INT_MAX, NULL);
  for (unsigned seen = job->arrivals; seen < goal; seen = job->arrivals)
    syscall(SYS_futex, &job->arrivals, FUTEX_WAIT, seen, NULL);
}

int sum_over_drivers(int driver, int number) {
  job->votes[driver] = number;
  barrier();
  int sum = 0;
  for (int i = 0; i < job->driver_count; i++) sum += job->votes[i];
  barrier();
  return sum;
}

static void *drive(void *driver) {
  body_of_job((int)(intptr_t)driver);
  return NULL;
}

static void run_process(int process, void (*set_up)(void)) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (set_up) set_up();
  const int count = job->layout.drivers_each;
  const intptr_t first = (intptr_t)process * count;
  pthread_t threads[MOST_RANKS];
  for (int i = 1; i < count; i++)
    CHECK(pthread_create(&threads[i], NULL, drive, (void *)(first + i)) == 0);
  drive((void *)first);
  for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
  _exit(0);
}

void job_start(struct layout layout, void (*set_up)(void), void (*body)(int driver)) {
  job = mmap(NULL, sizeof *job, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(job != MAP_FAILED);
  job->layout = layout;
  job->driver_count = layout.processes * layout.drivers_each;
  job->rank_count = job->driver_count * layout.ranks_each;
  body_of_job = body;
  for (int process = 0; process < layout.processes; process++) {
    const pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) run_process(process, set_up);
    job->pids[process] = pid;
  }
}

// The job's processes end with this one.
static _Noreturn void abandon(const char *reason, int number) {
  complain("%s %d", reason, number);
  for (int driver = 0; driver < job->driver_count; driver++)
    complain("driver %d was at: %s", driver, job->doing[driver]);
  _exit(1);
}

void job_finish(bool kills_are_expected) {
  const int patience_seconds = options.is_thorough ? 150 : 40;
  unsigned progress = 0;
  int64_t last_progress = now();
  for (int running = job->layout.processes; running > 0; usleep(2 * MILLISECOND)) {
    for (int process = 0; process < job->layout.processes; process++) {
      int status = 0;
      if (waitpid(job->pids[process], &status, WNOHANG) <= 0) continue;
      running--;
      if (status != 0 && !(kills_are_expected && status == SIGKILL)) abandon("wait status", status);
    }
    if (progress != job->arrivals) last_progress = now();
    progress = job->arrivals;
    if (now() - last_progress > (int64_t)patience_seconds * SECOND)
      abandon("hang; seconds without progress:", patience_seconds);
  }
  if (job->has_failed) _exit(1);
}

void job_run(struct layout layout, void (*body)(int driver)) {
  job_start(layout, NULL, body);
  job_finish(false);
}
