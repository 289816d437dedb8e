// Each request for a resource fails in turn, in one process.
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "holdings.h"
#include "scenario.h"
#include "tests.h"

enum { QUICK_STRIDE = 3, SCATTERING_PRIME = 7919 };

struct sweep {
  struct layout layout;
  int victim;  // a process
  bool blocks;
  bool lasts;
  bool has_helpers;  // that copy for the ranks
};

static const struct sweep sweeps[SWEEPS] = {
    {{2, 1, 1}, 0, true, false, false},  {{3, 1, 1}, 1, true, false, true},
    {{2, 1, 1}, 1, false, false, false}, {{1, 2, 1}, 0, false, false, true},
    {{1, 1, 3}, 0, true, false, false},  {{2, 1, 2}, 1, true, false, false},
    {{3, 1, 1}, 0, false, true, true},   {{2, 1, 1}, 1, true, true, false},
    {{2, 1, 1}, 0, true, true, false},   {{1, 2, 1}, 0, true, true, false},
    {{1, 1, 3}, 0, true, true, true},    {{2, 2, 1}, 1, false, true, false},
};

static const struct sweep device_sweeps[DEVICE_SWEEPS] = {
    {{2, 1, 1}, 1, true, false, false},
    {{2, 1, 1}, 0, false, true, false},
    {{1, 1, 2}, 0, true, false, true},
    {{2, 1, 1}, 0, true, false, true},
};

static struct sweep sweep;
static bool only_on_device;
static long start;

static bool names_victim(const char *text) {
  const int ranks = job->rank_count / sweep.layout.processes;
  for (int rank = sweep.victim * ranks; rank < (sweep.victim + 1) * ranks; rank++) {
    char name[sizeof "rank -2147483648"];
    snprintf(name, sizeof name, "rank %d", rank);
    if (strstr(text, name)) return true;
  }
  // A root may fail before it knows its own rank.
  return strstr(text, "the process at which the ranks meet");
}

static const char *fault_in(const struct outcome *outcome, int driver, enum step step) {
  const struct refusals refusals = ration_refusals();
  if (outcome->result == ncclSuccess) return step_is_joint(step) ? "succeeded alone" : NULL;
  if (!refusals.first) return "failed for no reason";
  if (outcome->text[0] == '\0' || strstr(outcome->text, "ncclGetVersion")) return "gave no reason";
  // A process that cannot get a socket has no way to tell anyone.
  if (refusals.of_a_socket && (step == STEP_INIT || step == STEP_SPLIT)) return NULL;
  if (outcome->result == ncclTimeout) return "was left waiting";
  return process_of(driver) == sweep.victim || names_victim(outcome->text) ? NULL
                                                                           : "named no culprit";
}

static void judge(const struct driver *judge, enum step step) {
  for (int driver = 0; driver < job->driver_count; driver++) {
    const struct outcome *outcome = &job->outcomes[driver];
    const char *fault = fault_in(outcome, driver, step);
    if (!fault) continue;
    complain("%s (%s): in %s, driver %d %s: %d, \"%s\". The victim has \"%s\"", judge->occasion,
             ration_refusals().first, step_name(step), driver, fault, outcome->result,
             outcome->text, job->outcomes[judge->number].text);
  }
}

static bool rations(const struct driver *driver) {
  return leads_process(driver->number) && process_of(driver->number) == sweep.victim;
}

// False if the library made fewer requests than that.
static bool run_trial(struct driver *driver, long request, enum step end) {
  snprintf(driver->occasion, sizeof driver->occasion, "request %ld", request);
  // An error of the test's own, so that no earlier trial's text counts.
  ncclGetVersion(NULL);
  barrier();
  if (rations(driver)) ration_begin((struct ration){request, sweep.lasts, only_on_device});
  for (enum step step = 0; step < end; step++) {
    // Its peers would wait for the time limit.
    ration_spare_sockets(!options.is_thorough && (step == STEP_INIT || step == STEP_SPLIT));
    barrier();
    if (step_take(driver, step)) continue;
    if (rations(driver)) judge(driver, step);
    break;
  }
  barrier();
  scenario_end(driver, request % 2 == 0);
  barrier();
  ration_end();
  return sum_over_drivers(driver->number, rations(driver) && ration_refusals().first) > 0;
}

static void run_unrationed(struct driver *driver, enum step end) {
  scenario_run(driver, end);
  scenario_end(driver, false);
  barrier();
}

static void check_holdings(const struct driver *driver, struct holdings *norm) {
  char trial[TEXT_BYTES];
  snprintf(trial, sizeof trial, "%s (%s)", driver->occasion,
           rations(driver) ? ration_refusals().first : "a peer's");
  if (leads_process(driver->number)) holdings_compare(norm, trial);
}

// Gives the number of requests in a life without failures.
static int count_requests(struct driver *driver) {
  if (rations(driver)) ration_begin((struct ration){LONG_MAX, false, only_on_device});
  run_unrationed(driver, STEPS);
  return sum_over_drivers(driver->number, rations(driver) ? (int)ration_requests() : 0);
}

static int64_t time_limit(void) {
  return options.is_thorough ? INT64_MAX : now() + ((int64_t)options.seconds * SECOND);
}

// It jumps about, so that a sweep which is cut short has still been everywhere.
static long request_of_trial(long trial, long requests) {
  return 1 + ((start + (trial * SCATTERING_PRIME)) % requests);
}

static void sweep_all(int number) {
  struct driver driver;
  driver_open(&driver, number, sweep.blocks);
  const int requests = count_requests(&driver);
  CHECK(requests > 0);
  struct holdings norm = {0};
  if (leads_process(number)) norm = holdings_at_rest();
  const int64_t end = time_limit();
  int trials = 0;
  // Their number varies a little, so it goes on beyond it until a life makes fewer.
  for (bool goes_on = true; goes_on; trials++) {
    const bool is_beyond = trials >= requests;
    goes_on =
        run_trial(&driver, is_beyond ? trials + 1 : request_of_trial(trials, requests), STEPS) ||
        !is_beyond;
    check_holdings(&driver, &norm);
    goes_on &= sum_over_drivers(number, now() > end) == 0;
  }
  if (number == 0)
    dprintf(STDOUT_FILENO, "%s: %d trials of %d requests\n", test_name, trials, requests);
}

// What a process takes only once can fail only in its first init, and must then work in the next.
static void try_first_use(int number) {
  struct driver driver;
  driver_open(&driver, number, sweep.blocks);
  job->moment = run_trial(&driver, start, STEP_SMALL);
  run_unrationed(&driver, STEP_LARGE);
  if (leads_process(number)) CHECK(holdings_at_rest().account.mapped_bytes == 0);
}

static void prepare(struct sweep chosen, bool on_device, int variant) {
  sweep = chosen;
  only_on_device = on_device;
  unsigned seed = (options.seed * SWEEPS) + variant;
  start = rand_r(&seed);
  if (sweep.has_helpers) setenv("NCCL_GIN_TYPE", "2", 1);
  setenv("PARTCCL_INIT_TIMEOUT", options.is_thorough && !on_device ? "3" : "20", 0);
}

static void sweep_first_use(int stride) {
  const int64_t end = time_limit();
  start = 1 + (start % stride);
  do {
    job_run(sweep.layout, try_first_use);
    start += stride;
  } while (job->moment && now() < end);
}

void test_sweep(int variant) {
  prepare(sweeps[variant], false, variant);
  job_run(sweep.layout, sweep_all);
}

void test_device_sweep(int variant) {
  prepare(device_sweeps[variant], true, variant);
  job_run(sweep.layout, sweep_all);
}

void test_first_use(int variant) {
  prepare(sweeps[variant], false, variant);
  sweep_first_use(options.is_thorough ? 1 : QUICK_STRIDE);
}

void test_device_first_use(int variant) {
  prepare(device_sweeps[2], true, variant);
  sweep_first_use(1);
}
