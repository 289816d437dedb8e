#include "report.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "fatal.h"
#include "table.h"

static char *file_that_defines(const char *symbol) {
  Dl_info info;
  const void *address = dlsym(RTLD_DEFAULT, symbol);
  char *path = address && dladdr(address, &info) ? realpath(info.dli_fname, NULL) : NULL;
  if (!path) fatal(EXIT_FAILED, "cannot find the library that defines %s", symbol);
  return path;
}

struct report report_begin(const struct job *job, const struct floor *floor) {
  const struct options *options = job->options;
  struct library library = {.path =
                                file_that_defines(options->mpi ? "MPI_Init" : "ncclGetVersion")};
  if (!options->mpi) NCCL(ncclGetVersion, &library.version);
  struct report report = {.options = options};
  if (options->json_path) report.json = json_open(job, &library, floor);
  table_print_run(job, &library);
  free(library.path);
  return report;
}

void report_row(struct report *report, const struct row *row) {
  table_print_row(report->options, row);
  if (report->options->json_path) json_add_row(&report->json, row);
  for (int i = 0; i < PLACEMENTS; i++) {
    report->bus_bandwidth_sum += row->measurements[i].bus_gb_per_second;
    report->measurement_count += row->measurements[i].was_made;
  }
}

void report_end(struct report *report, struct summary summary) {
  summary.mean_bus_gb_per_second = report->bus_bandwidth_sum / (double)report->measurement_count;
  table_print_summary(&summary);
  if (report->options->json_path) json_close(&report->json, &summary);
}
