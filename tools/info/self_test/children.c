#include "self_test/children.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/text.h"
#include "options.h"

enum {
  SECOND = 1000000,
  POLL_MICROSECONDS = 2000,
  // After one child has failed, for the others to log what they make of it.
  GRACE_MICROSECONDS = SECOND / 2,
  // A process that is stuck in the GPU's driver outlives SIGKILL.
  DYING_MICROSECONDS = 30 * SECOND,
};

struct children {
  struct job *job;
  int job_file;
  int log_file;
  pid_t pids[JOB_MAX_RANKS];  // 0 once it has ended
  int count;
  int running;
  struct text failure;
};

static void share_job(struct children *children, const struct job_plan *plan) {
  children->job_file = memfd_create("partccl-job", MFD_CLOEXEC);
  children->log_file = memfd_create("partccl-log", MFD_CLOEXEC);
  if (children->job_file < 0 || children->log_file < 0 ||
      ftruncate(children->job_file, sizeof(struct job)) != 0 ||
      fcntl(children->log_file, F_SETFL, O_APPEND) != 0)
    err(STATUS_FAILED, "cannot make the files of a case");
  children->job =
      mmap(NULL, sizeof(struct job), PROT_READ | PROT_WRITE, MAP_SHARED, children->job_file, 0);
  if (children->job == MAP_FAILED) err(STATUS_FAILED, "cannot map the file of a case");
  children->job->plan = *plan;
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&children->job->barrier, &shared, plan->rank_count);
  pthread_barrierattr_destroy(&shared);
}

static void spawn(struct children *children, int index) {
  char number[16];
  snprintf(number, sizeof number, "%d", index);
  char *const arguments[] = {"partccl-info", JOB_CHILD_OPTION, number, NULL};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, children->job_file, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, children->log_file, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, children->log_file, STDERR_FILENO);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &files, NULL, arguments, environ);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    text_append(&children->failure, "cannot start a process");
    text_append_errno(&children->failure, error);
    return;
  }
  children->pids[index] = pid;
  children->running++;
}

// Names the first few ranks that were busy. The others were done, or waiting for those.
static void describe_activities(const struct job *job, int first, int end, struct text *text) {
  enum { MOST_NAMED = 4 };
  int busy = 0;
  for (int rank = first; rank < end; rank++) {
    const struct job_rank *own = &job->ranks[rank];
    if (own->activity[0] == '\0' || ++busy > MOST_NAMED) continue;
    text_append(text, "; rank %d was %.*s", rank, (int)sizeof own->activity, own->activity);
  }
  if (busy > MOST_NAMED) text_append(text, "; %d more were busy", busy - MOST_NAMED);
}

static void describe_end(struct children *children, int index, int status) {
  const struct job *job = children->job;
  struct text *text = &children->failure;
  if (WIFEXITED(status) && job->first_failure[0] != '\0') {
    text_append(text, "%.*s", JOB_TEXT_BYTES, job->first_failure);
    return;
  }
  if (WIFSIGNALED(status)) {
    text_append(text, "crashed (%s)", strsignal(WTERMSIG(status)));
  } else {
    text_append(text, "ended with status %d", WEXITSTATUS(status));
  }
  describe_activities(job, index, children->count == 1 ? job->plan.rank_count : index + 1, text);
}

static void reap(struct children *children) {
  for (int i = 0; i < children->count; i++) {
    int status = 0;
    if (children->pids[i] == 0 || waitpid(children->pids[i], &status, WNOHANG) == 0) continue;
    children->pids[i] = 0;
    children->running--;
    if (status != 0 && children->failure.length == 0) describe_end(children, i, status);
  }
}

static void await_children(struct children *children, int64_t microseconds, bool until_failure) {
  const int64_t deadline = clock_microseconds() + microseconds;
  while (children->running > 0 && clock_microseconds() < deadline &&
         !(until_failure && children->failure.length > 0)) {
    usleep(POLL_MICROSECONDS);
    reap(children);
  }
}

static void supervise(struct children *children, int time_limit_seconds) {
  await_children(children, (int64_t)time_limit_seconds * SECOND, true);
  if (children->running > 0 && children->failure.length == 0) {
    text_append(&children->failure, "hung for %d s", time_limit_seconds);
    describe_activities(children->job, 0, children->job->plan.rank_count, &children->failure);
  } else {
    await_children(children, GRACE_MICROSECONDS, false);
  }
  for (int i = 0; i < children->count; i++) {
    if (children->pids[i] != 0) kill(children->pids[i], SIGKILL);
  }
  await_children(children, DYING_MICROSECONDS, false);
  if (children->running > 0)
    text_append(&children->failure, "; %d processes cannot be killed", children->running);
}

static void collect(const struct children *children, struct children_outcome *outcome) {
  for (int rank = 0; rank < children->job->plan.rank_count; rank++) {
    for (int size = 0; size < JOB_SIZE_COUNT; size++) {
      const double time = children->job->ranks[rank].microseconds[size];
      if (time > outcome->microseconds[size]) outcome->microseconds[size] = time;
    }
  }
  const off_t bytes = lseek(children->log_file, 0, SEEK_END);
  outcome->log = bytes < 0 ? NULL : calloc(bytes + 1, 1);
  if (!outcome->log || pread(children->log_file, outcome->log, bytes, 0) != bytes)
    err(STATUS_FAILED, "cannot read the log of a case");
  outcome->log_bytes = bytes;
}

void children_run(const struct job_plan *plan, int time_limit_seconds,
                  struct children_outcome *outcome) {
  *outcome = (struct children_outcome){0};
  struct children children = {.count = plan->placement == IN_THREADS ? 1 : plan->rank_count,
                              .failure = TEXT_IN(outcome->failure)};
  // A caller that ignores this signal would hide the children's statuses from us.
  signal(SIGCHLD, SIG_DFL);
  share_job(&children, plan);
  for (int i = 0; i < children.count && children.failure.length == 0; i++) spawn(&children, i);
  supervise(&children, time_limit_seconds);
  collect(&children, outcome);
  munmap(children.job, sizeof(struct job));
  close(children.job_file);
  close(children.log_file);
}
