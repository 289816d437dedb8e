#include "self_test/report.h"

#include "texts.h"

enum { NAME_WIDTH = 27, OUTCOME_WIDTH = 9, TIME_WIDTH = 10, KIB = 1024 };

void report_heading(const json_t *run, FILE *out) {
  const int devices = number_at(run, "devices");
  fprintf(out, "%d ranks on %d %s device%s. Times are microseconds a call.\n",
          number_at(run, "ranks"), devices, text_at(run, "backend"), devices == 1 ? "" : "s");
  fprintf(out, "%-*s %-*s", NAME_WIDTH, "Case", OUTCOME_WIDTH, "Outcome");
  const json_t *sizes = json_object_get(run, "bytes");
  for (size_t i = 0; i < json_array_size(sizes); i++) {
    const int kib = (int)json_integer_value(json_array_get(sizes, i)) / KIB;
    fprintf(out, "%*d %s", TIME_WIDTH - 4, kib < KIB ? kib : kib / KIB, kib < KIB ? "KiB" : "MiB");
  }
  fprintf(out, "  Path, or what went wrong\n");
}

void report_row(const json_t *run, const json_t *result, FILE *out) {
  fprintf(out, "%-*s %-*s", NAME_WIDTH, text_at(result, "name"), OUTCOME_WIDTH,
          text_at(result, "outcome"));
  for (size_t i = 0; i < json_array_size(json_object_get(run, "bytes")); i++) {
    const json_t *time = json_array_get(json_object_get(result, "microseconds"), i);
    if (json_is_real(time)) {
      fprintf(out, "%*.1f", TIME_WIDTH, json_real_value(time));
    } else {
      fprintf(out, "%*s", TIME_WIDTH, "-");
    }
  }
  fprintf(out, "  %s\n", text_at(result, "detail"));
}

void report_log(const json_t *result, FILE *out) {
  const json_t *log = json_object_get(result, "log");
  for (size_t i = 0; i < json_array_size(log); i++)
    fprintf(out, "  %s\n", json_string_value(json_array_get(log, i)));
}

void report_totals(const json_t *run, FILE *out) {
  const json_t *totals = json_object_get(run, "totals");
  fprintf(out, "%d passed, %d fell back, %d failed, %d skipped.\n", number_at(totals, "passed"),
          number_at(totals, "fell back"), number_at(totals, "failed"),
          number_at(totals, "skipped"));
}
