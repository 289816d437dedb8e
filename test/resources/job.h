// The processes and threads of one test, and how they meet and fail.
#ifndef PARTCCL_TEST_RESOURCES_JOB_H
#define PARTCCL_TEST_RESOURCES_JOB_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "nccl.h"

enum { MOST_RANKS = 4, TEXT_BYTES = 512, MILLISECOND = 1000, SECOND = 1000000 };

// A driver is a thread that makes the calls of one or more ranks.
struct layout {
  int processes;
  int drivers_each;
  int ranks_each;  // driver
};

struct outcome {
  ncclResult_t result;
  char text[TEXT_BYTES];
};

// In memory that all its processes share.
struct job {
  struct layout layout;
  int driver_count;
  int rank_count;
  pid_t pids[MOST_RANKS];
  atomic_uint arrivals;
  atomic_bool has_failed;
  atomic_int votes[MOST_RANKS];
  char doing[MOST_RANKS][TEXT_BYTES];  // by driver, for reports
  ncclUniqueId id;
  struct outcome outcomes[MOST_RANKS];  // by driver
  _Atomic int64_t moment;               // for a test's own use
};

// In each of its processes.
extern struct job *job;

void job_start(struct layout layout, void (*set_up)(void), void (*body)(int driver));
// Waits for the processes. A hang or a crash fails the test, and so does a kill unless expected.
void job_finish(bool kills_are_expected);
void job_run(struct layout layout, void (*body)(int driver));

int process_of(int driver);
bool leads_process(int driver);
void barrier(void);
// A barrier that gives the sum of all drivers' numbers.
int sum_over_drivers(int driver, int number);

// The test goes on, and fails at its end.
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void give_up(const char *file, int line, const char *what, const char *detail);

#define CHECK(condition) ((condition) ? (void)0 : give_up(__FILE_NAME__, __LINE__, #condition, ""))
#define MUST(call)                 \
  ((call) == ncclSuccess ? (void)0 \
                         : give_up(__FILE_NAME__, __LINE__, #call, ncclGetLastError(NULL)))

int64_t now(void);
void pause_for(int64_t microseconds);

#endif
