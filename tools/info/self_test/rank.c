#include "self_test/rank.h"

#include <err.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/clock.h"
#include "options.h"
#include "self_test/operations.h"

enum {
  KIB = 1024,
  GUARD_ELEMENTS = 64,
  CHECK_ROUNDS = 3,  // but one for the largest size
  TIMED_MICROSECONDS = 20000,
  FEWEST_TIMED_CALLS = 2,
  MOST_TIMED_CALLS = 500,
};

struct worker {
  pthread_t thread;
  struct rank rank;
  void (*visit_size)(const struct rank *rank, int size);
};

__attribute__((format(printf, 2, 3))) static void announce(const struct rank *rank,
                                                           const char *format, ...) {
  struct job_rank *own = &rank->job->ranks[rank->index];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(own->activity, sizeof own->activity, format, arguments);
  va_end(arguments);
}

// A rank that waits here is not the one to blame for a hang.
static void meet(const struct rank *rank) {
  char *activity = rank->job->ranks[rank->index].activity;
  const char first = *activity;
  *activity = '\0';
  pthread_barrier_wait(&rank->job->barrier);
  *activity = first;
}

static size_t elements_in(int size) {
  return job_sizes[size] / sizeof(uint32_t);
}

// Two calls follow each other with no pause: the float sum that has code of its own in the kernels,
// and one of integers with a ragged end.
static void check_size(const struct rank *rank, int size) {
  announce(rank, "checking %zu KiB", job_sizes[size] / KIB);
  const size_t count = elements_in(size);
  const uint32_t rounds = size == JOB_SIZE_COUNT - 1 ? 1 : CHECK_ROUNDS;
  for (uint32_t round = 0; round < rounds; round++) {
    const uint32_t seed = 2 * ((size * CHECK_ROUNDS) + round);
    const struct call calls[2] = {{ncclFloat32, 0, count, seed},
                                  {ncclInt32, count + GUARD_ELEMENTS, count - 3, seed + 1}};
    for (int i = 0; i < 2; i++) call_prepare(rank, &calls[i]);
    meet(rank);
    for (int i = 0; i < 2; i++) call_issue(rank, &calls[i]);
    calls_await(rank);
    for (int i = 0; i < 2; i++) call_verify(rank, &calls[i]);
  }
}

static double microseconds_a_call(const struct rank *rank, const struct call *call, int calls) {
  const int64_t start = clock_microseconds();
  for (int i = 0; i < calls; i++) call_issue(rank, call);
  calls_await(rank);
  return (double)(clock_microseconds() - start) / calls;
}

static int calls_worth_timing(double microseconds_each) {
  const int calls = (int)(TIMED_MICROSECONDS / (microseconds_each + 1));
  if (calls > MOST_TIMED_CALLS) return MOST_TIMED_CALLS;
  return calls < FEWEST_TIMED_CALLS ? FEWEST_TIMED_CALLS : calls;
}

static void time_size(const struct rank *rank, int size) {
  announce(rank, "timing %zu KiB", job_sizes[size] / KIB);
  const struct call call = {ncclFloat32, 0, elements_in(size), UINT8_MAX - size};
  call_prepare(rank, &call);
  meet(rank);
  // The first call also pays for what is set up on demand.
  microseconds_a_call(rank, &call, 1);
  const double estimate = microseconds_a_call(rank, &call, 1);
  if (rank->index == 0) rank->job->timed_calls = calls_worth_timing(estimate);
  meet(rank);
  rank->job->ranks[rank->index].microseconds[size] =
      microseconds_a_call(rank, &call, rank->job->timed_calls);
  call_verify(rank, &call);
}

// Fewer ranks than devices are spread over all of them, and so over the packages.
static int device_of(const struct job_plan *plan, int rank) {
  return rank * plan->device_count / plan->rank_count;
}

static void set_up(struct rank *rank) {
  struct job *job = rank->job;
  announce(rank, "starting the runtime");
  rank->client = client_open();
  if (!rank->client) rank_fail(rank, "%s", client_error());
  REQUIRE_CLIENT(rank, device_select, device_of(&job->plan, rank->index));
  REQUIRE_CLIENT(rank, stream_create, &rank->stream);
  announce(rank, "making the communicator");
  if (rank->index == 0) REQUIRE_NCCL(rank, ncclGetUniqueId, &job->id);
  meet(rank);
  REQUIRE_NCCL(rank, ncclCommInitRank, &rank->comm, rank->count, job->id, rank->index);
  announce(rank, "making the buffers");
  const size_t bytes =
      2 * (elements_in(job->plan.size_count - 1) + GUARD_ELEMENTS) * sizeof(uint32_t);
  buffer_create(rank, bytes, &rank->input);
  buffer_create(rank, bytes, &rank->output);
}

static void tear_down(const struct rank *rank) {
  announce(rank, "cleaning up");
  meet(rank);
  buffer_destroy(rank, &rank->output);
  buffer_destroy(rank, &rank->input);
  REQUIRE_NCCL(rank, ncclCommDestroy, rank->comm);
  REQUIRE_CLIENT(rank, stream_destroy, rank->stream);
  // The next communicator may need the queues that this one held.
  meet(rank);
  rank->job->ranks[rank->index].activity[0] = '\0';
}

static void *work(void *argument) {
  struct worker *worker = argument;
  struct rank *rank = &worker->rank;
  set_up(rank);
  for (int size = 0; size < rank->job->plan.size_count; size++) worker->visit_size(rank, size);
  tear_down(rank);
  return NULL;
}

// Takes this process's ranks through a communicator's whole life.
static void run_ranks(struct job *job, int child, void (*visit_size)(const struct rank *, int)) {
  const struct job_plan *plan = &job->plan;
  const int count = plan->placement == IN_THREADS ? plan->rank_count : 1;
  struct worker workers[JOB_MAX_RANKS];
  for (int i = 0; i < count; i++) {
    workers[i] = (struct worker){.rank = {.job = job,
                                          .test = &test_cases[plan->test_case],
                                          .index = child + i,
                                          .count = plan->rank_count},
                                 .visit_size = visit_size};
    if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
      rank_fail(&workers[i].rank, "cannot start a thread");
  }
  for (int i = 0; i < count; i++) pthread_join(workers[i].thread, NULL);
}

// An empty value gives the default, whatever a conf file says.
static void set(const char *name, const char *value) {
  setenv(name, value ? value : "", 1);
}

static void apply_settings(const struct job_plan *plan) {
  const struct test_case *test = &test_cases[plan->test_case];
  set("PARTCCL_BACKEND", plan->backend);
  set("PARTCCL_ALGO", test->algorithm);
  set("NCCL_PROTO", test->protocols);
  set("NCCL_CTA_POLICY", NULL);
  set("NCCL_GIN_TYPE", test->gin_type);
  set("NCCL_GIN_MLOPART", NULL);
  set("NCCL_LOCAL_REGISTER", NULL);
  set("NCCL_MULTI_RANK_GPU_ENABLE", plan->rank_count > plan->device_count ? "1" : NULL);
  set("NCCL_COMM_ID", NULL);
  set("NCCL_SOCKET_IFNAME", "lo");
  set("NCCL_DEBUG", "INFO");
  set("NCCL_DEBUG_FILE", NULL);
}

static struct job *inherited_job(void) {
  struct stat file;
  void *job = MAP_FAILED;
  if (fstat(STDIN_FILENO, &file) == 0 && file.st_size == sizeof(struct job))
    job = mmap(NULL, sizeof(struct job), PROT_READ | PROT_WRITE, MAP_SHARED, STDIN_FILENO, 0);
  if (job == MAP_FAILED) errx(STATUS_BAD_USAGE, JOB_CHILD_OPTION " is for --self-test's own use");
  return job;
}

int rank_main(const char *child_number) {
  const int child = (int)strtol(child_number, NULL, 10);
  struct job *job = inherited_job();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  apply_settings(&job->plan);
  set("NCCL_DEBUG_SUBSYS", "INIT,ENV,REG,TUNING");
  run_ranks(job, child, check_size);
  // Logging each call's path would slow it, and the settings are read for each communicator.
  set("NCCL_DEBUG_SUBSYS", "INIT");
  run_ranks(job, child, time_size);
  return STATUS_GOOD;
}
