#include "self_test/self_test.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "overview.h"
#include "self_test/children.h"
#include "self_test/log.h"
#include "self_test/report.h"
#include "texts.h"

struct session {
  const struct options *options;
  struct job_plan plan;  // what the cases have in common
  json_t *run;
  FILE *console;
  FILE *report;
};

static int least(int a, int b) {
  return a < b ? a : b;
}

static int count_sizes(size_t max_bytes) {
  int count = 0;
  while (count < JOB_SIZE_COUNT && job_sizes[count] <= max_bytes) count++;
  return count;
}

static struct job_plan plan_for(const struct options *options, const json_t *facts) {
  const int partitions = (int)json_array_size(json_object_get(facts, "partitions"));
  struct job_plan plan = {.rank_count = partitions < 2 ? 2 : least(partitions, JOB_MAX_RANKS),
                          .device_count = partitions < 1 ? 1 : partitions,
                          .size_count = count_sizes(options->max_bytes)};
  if (options->ranks != 0) plan.rank_count = options->ranks;
  snprintf(plan.backend, sizeof plan.backend, "%s", text_at(facts, "backend"));
  return plan;
}

static json_t *describe_run(const struct job_plan *plan) {
  json_t *sizes = json_array();
  for (int i = 0; i < plan->size_count; i++)
    json_array_append_new(sizes, json_integer((json_int_t)job_sizes[i]));
  return json_pack("{ss si si so s[] s{si si si si}}", "backend", plan->backend, "ranks",
                   plan->rank_count, "devices", least(plan->device_count, plan->rank_count),
                   "bytes", sizes, "cases", "totals", "passed", 0, "fell back", 0, "failed", 0,
                   "skipped", 0);
}

static void conclude(json_t *result, const char *outcome, const char *detail) {
  json_object_set_new(result, "outcome", json_string(outcome));
  json_object_set_new(result, "detail", json_of_text(detail));
}

static void run_in_children(const struct session *session, const struct job_plan *plan,
                            json_t *result) {
  struct children_outcome outcome;
  children_run(plan, session->options->time_limit_seconds, &outcome);
  const struct span log = {outcome.log, outcome.log_bytes};
  if (outcome.failure[0] != '\0') {
    conclude(result, "failed", outcome.failure);
  } else {
    char route[JOB_TEXT_BYTES] = "";
    struct text text = TEXT_IN(route);
    const bool on_amd = strcmp(plan->backend, "hip") == 0;
    const bool as_asked = log_shows_case(log, &test_cases[plan->test_case], on_amd, &text);
    conclude(result, as_asked ? "passed" : "fell back", route);
    json_t *times = json_object_get(result, "microseconds");
    for (int i = 0; i < plan->size_count; i++)
      json_array_append_new(times, json_real(outcome.microseconds[i]));
  }
  json_object_set_new(result, "log", log_excerpt(log));
  free(outcome.log);
}

static json_t *run_case(const struct session *session, int index, enum placement placement) {
  const struct test_case *test = &test_cases[index];
  struct job_plan plan = session->plan;
  plan.test_case = index;
  plan.placement = placement;
  if (test->max_bytes != 0) plan.size_count = least(plan.size_count, count_sizes(test->max_bytes));
  char name[CASE_NAME_BYTES];
  case_name(test, placement, name);
  json_t *result = json_pack("{ss s[] s[]}", "name", name, "microseconds", "log");
  // It is on the disk first, in case the machine does not survive.
  fprintf(session->report, "\nCase %s\n", name);
  fflush(session->report);
  fdatasync(fileno(session->report));
  if (test->backends && !strstr(test->backends, plan.backend)) {
    conclude(result, "skipped", "not on this back end");
  } else {
    run_in_children(session, &plan, result);
  }
  return result;
}

static void record(const struct session *session, json_t *result) {
  json_t *total =
      json_object_get(json_object_get(session->run, "totals"), text_at(result, "outcome"));
  json_integer_set(total, json_integer_value(total) + 1);
  json_array_append_new(json_object_get(session->run, "cases"), result);
  report_row(session->run, result, session->console);
  fflush(session->console);
  report_log(result, session->report);
  report_row(session->run, result, session->report);
}

static void run_cases(const struct session *session) {
  report_heading(session->run, session->console);
  for (enum placement placement = IN_THREADS; placement < PLACEMENT_COUNT; placement++) {
    for (int i = 0; i < test_case_count; i++) {
      if (case_matches(&test_cases[i], placement, session->options->only))
        record(session, run_case(session, i, placement));
    }
  }
  report_totals(session->run, session->console);

  fprintf(session->report, "\nSummary\n");
  report_heading(session->run, session->report);
  const json_t *results = json_object_get(session->run, "cases");
  for (size_t i = 0; i < json_array_size(results); i++)
    report_row(session->run, json_array_get(results, i), session->report);
  report_totals(session->run, session->report);
}

static enum exit_status status_of(const json_t *run) {
  const json_t *totals = json_object_get(run, "totals");
  if (number_at(totals, "failed") > 0) return STATUS_FAILED;
  return number_at(totals, "fell back") > 0 ? STATUS_FELL_BACK : STATUS_GOOD;
}

enum exit_status self_test_run(const struct options *options, json_t *facts) {
  char dated[64];
  const time_t now = time(NULL);
  strftime(dated, sizeof dated, "partccl-report-%Y%m%d-%H%M%S.txt", localtime(&now));
  const char *path = options->report ? options->report : dated;
  struct session session = {.options = options,
                            .plan = plan_for(options, facts),
                            .console = options->json ? stderr : stdout,
                            .report = fopen(path, options->report ? "we" : "wxe")};
  if (!session.report) err(STATUS_FAILED, "cannot write %s", path);
  session.run = describe_run(&session.plan);
  json_object_set_new(session.run, "report", json_of_text(path));
  json_object_set_new(facts, "self_test", session.run);

  fprintf(session.report, "PartCCL self-test, %s\n", ctime(&now));
  overview_print(facts, session.report);
  const bool has_devices = !json_object_get(facts, "error");
  if (has_devices) run_cases(&session);
  const bool incomplete = ferror(session.report);
  if (fclose(session.report) != 0 || incomplete)
    errx(STATUS_FAILED, "cannot write all of %s", path);
  fprintf(session.console, "The report is in %s\n", path);
  return has_devices ? status_of(session.run) : STATUS_FAILED;
}
