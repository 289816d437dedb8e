// Nothing grows however communicators end, and limits are refused at no cost.
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "holdings.h"
#include "scenario.h"
#include "tests.h"

enum ending { BY_DESTROY, BY_ABORT, BY_FAILURE };

static enum ending ending;

static void run_cycle(struct driver *driver) {
  scenario_run(driver, ending == BY_FAILURE ? STEP_INIT : STEP_LARGE);
  if (ending == BY_FAILURE) CHECK(step_try(driver, STEP_INIT) == ncclInvalidUsage);
  scenario_end(driver, ending == BY_ABORT);
  barrier();
}

static void cycle(int number) {
  if (ending == BY_FAILURE) setenv("NCCL_HOSTID", number == 0 ? "one" : "another", 1);
  struct driver driver;
  driver_open(&driver, number, true);
  run_cycle(&driver);
  struct holdings norm = holdings_at_rest();
  const int quick = SANITIZED ? 20 : (1000 / CYCLES) + 1;
  for (int left = options.is_thorough ? 1000 : quick; left > 0; left--) run_cycle(&driver);
  holdings_compare(&norm, "the cycles");
}

void test_cycles(int variant) {
  ending = variant;
  job_run((struct layout){2, 1, 1}, cycle);
}

static void overfill_group(int number) {
  enum { LIMIT = 1 << 18 };
  struct driver driver;
  driver_open(&driver, number, true);
  scenario_run(&driver, STEP_LARGE);
  const struct rank *rank = &driver.ranks[0];
  const long blocks = ration_account().blocks;
  if (number == 0) {
    MUST(ncclGroupStart());
    for (int i = 0; i < LIMIT; i++)
      MUST(ncclSend(rank->plain.data, 1, ncclInt8, 1, rank->comm, rank->stream));
    CHECK(ncclAllReduce(rank->plain.data, rank->plain.data, 1, ncclInt8, ncclSum, rank->comm,
                        rank->stream) == ncclInvalidUsage);
    CHECK(ncclRecv(rank->plain.data, 1, ncclInt8, 1, rank->comm, rank->stream) == ncclInvalidUsage);
    CHECK(ncclSignal(1, 0, 0, 0, rank->comm, rank->stream) == ncclInvalidUsage);
    CHECK(ncclGroupEnd() == ncclInvalidUsage);
    CHECK(strstr(ncclGetLastError(NULL), "at most 262144 operations"));
    CHECK(ration_account().blocks <= blocks);
  }
  // A message that had been sent would be taken for one of these.
  CHECK(step_take(&driver, STEP_MESSAGES) && step_take(&driver, STEP_GROUP));
  scenario_end(&driver, false);
}

void test_group_limit(int variant) {
  (void)variant;
  job_run((struct layout){2, 1, 1}, overfill_group);
}

// Shared memory counts as a file, and SIGXFSZ would end the process.
static void init_with_small_files(int number) {
  struct driver driver;
  driver_open(&driver, number, true);
  struct rlimit usual;
  CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  scenario_run(&driver, STEP_INIT);
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max}) == 0);
  const ncclResult_t result = step_try(&driver, STEP_INIT);
  CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
  CHECK(result == ncclSystemError && strstr(ncclGetLastError(NULL), "ulimit -f"));
}

void test_file_size_limit(int variant) {
  (void)variant;
  job_run((struct layout){2, 1, 1}, init_with_small_files);
}
