// Each request for a resource fails in turn, in one process.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "holdings.h"
#include "scenario.h"
#include "tests.h"

enum { QUICK_STRIDE = 13, QUICK_DEVICE_STRIDE = 3 };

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
static struct ration ration;
static int stride;
static int64_t deadline;

static bool names_victim(const char *text) {
  const int ranks = job->rank_count / sweep.layout.processes;
  for (int rank = sweep.victim * ranks; rank < (sweep.victim + 1) * ranks; rank++) {
    char name[sizeof "rank -2147483648"];
    snprintf(name, sizeof name, "rank %d", rank);
    if (strstr(text, name)) return true;
  }
  return sweep.victim == 0 && strstr(text, "the process that made the unique id");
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
  if (rations(driver)) ration_begin((struct ration){request, sweep.lasts, ration.only_on_device});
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

static bool has_time(void) {
  return options.is_thorough || now() < deadline;
}

static void sweep_all(int number) {
  struct driver driver;
  driver_open(&driver, number, sweep.blocks);
  run_unrationed(&driver, STEPS);
  struct holdings norm = {0};
  if (leads_process(number)) norm = holdings_at_rest();
  const int64_t end = now() + ((int64_t)options.seconds * SECOND);
  int trials = 0;
  bool struck = true;
  for (long request = ration.first_refused; struck; request += stride) {
    struck = run_trial(&driver, request, STEPS);
    trials += struck;
    check_holdings(&driver, &norm);
    if (sum_over_drivers(number, !options.is_thorough && now() > end) > 0) break;
  }
  CHECK(trials > 0);
  if (number == 0)
    dprintf(STDOUT_FILENO, "%s: %d trials%s\n", test_name, trials, struck ? ", cut short" : "");
}

// What a process takes only once can fail only in its first init, and must then work in the next.
static void try_first_use(int number) {
  struct driver driver;
  driver_open(&driver, number, sweep.blocks);
  job->moment = run_trial(&driver, ration.first_refused, STEP_SMALL);
  run_unrationed(&driver, STEP_LARGE);
  if (leads_process(number)) CHECK(holdings_at_rest().account.mapped_bytes == 0);
}

static void prepare(struct sweep chosen, bool only_on_device, int quick_stride, int variant) {
  sweep = chosen;
  stride = options.is_thorough ? 1 : quick_stride;
  ration = (struct ration){1 + ((options.seed + (5U * variant)) % stride),
                           .only_on_device = only_on_device};
  deadline = now() + ((int64_t)options.seconds * SECOND);
  if (sweep.has_helpers) setenv("NCCL_GIN_TYPE", "2", 1);
  setenv("PARTCCL_INIT_TIMEOUT", options.is_thorough && !only_on_device ? "3" : "20", 0);
}

static void sweep_first_use(void) {
  do {
    job_run(sweep.layout, try_first_use);
    ration.first_refused += stride;
  } while (job->moment && has_time());
}

void test_sweep(int variant) {
  prepare(sweeps[variant], false, QUICK_STRIDE, variant);
  job_run(sweep.layout, sweep_all);
}

void test_device_sweep(int variant) {
  prepare(device_sweeps[variant], true, QUICK_DEVICE_STRIDE, variant);
  job_run(sweep.layout, sweep_all);
}

void test_first_use(int variant) {
  prepare(sweeps[variant], false, QUICK_DEVICE_STRIDE, variant);
  sweep_first_use();
}

void test_device_first_use(int variant) {
  prepare(device_sweeps[2], true, 1, variant);
  sweep_first_use();
}
