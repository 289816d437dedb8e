#include "table.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>

void table_print_run(const struct job *job, const struct library *library) {
  static const char *const averages[] = {"rank 0", "mean of the ranks", "fastest rank",
                                         "slowest rank"};
  const struct options *options = job->options;
  printf("# %s on the %s back end, with %s", program_invocation_short_name, job->client->name,
         library->path);
  if (library->version) printf(" (version %d)", library->version);
  printf("\n# Ranks: %d; processes: %d; threads a process: %d\n", job->rank_count,
         job->position.process_count, options->threads);
  printf("# Batches: %d; iterations: %d; calls a group: %d; graph launches: %d; time: %s\n#\n",
         options->batches, options->iterations, options->calls_per_group, options->graph_launches,
         averages[options->average]);
  for (int rank = 0; rank < job->rank_count; rank++) {
    const struct rank_place *place = &job->places[rank];
    printf("#  Rank %2d Pid %6d on %s device %2d [%s] %s, %s%d compute units\n", rank, place->pid,
           place->host, place->device, place->info.bus_id, place->info.name,
           options->green ? "green context of " : "", place->info.compute_units);
  }
}

void table_print_skipped(enum operation_id operation, const char *reason) {
  printf("# Skipped %s: %s\n", operation_names[operation], reason);
}

void table_print_small_groups(int calls) {
  printf("# In groups of %d:\n", calls);
}

void table_print_headings(const struct options *options, enum operation_id operation,
                          enum buffer_kind buffer_kind) {
  printf("#\n# Operation: %s\n# Buffers: %s%s\n", operation_names[operation],
         buffer_kind_names[buffer_kind],
         options->register_buffers && buffer_kind != BUFFERS_REGISTERED ? ", registered" : "");
  printf("#%51s%26s%34s\n", "", "out-of-place", "in-place");
  printf("#%11s%14s%10s%8s%8s", "size", "count", "type", "redop", "root");
  for (int i = 0; i < PLACEMENTS; i++) {
    printf("%10s%9s%9s%8s", options->report_host_time ? "cputime" : "time", "algbw", "busbw",
           "#wrong");
  }
  printf("\n#%11s%14s%26s", "(B)", "(elements)", "");
  printf("%10s%9s%9s%18s%9s%9s\n", "(us)", "(GB/s)", "(GB/s)", "(us)", "(GB/s)", "(GB/s)");
}

static void print_measurement(const struct options *options,
                              const struct measurement *measurement) {
  if (!measurement->was_made) {
    printf("%10s%9s%9s%8s", "N/A", "N/A", "N/A", "N/A");
    return;
  }
  const struct timing *timing = &measurement->timing;
  printf(" %9.2f %8.2f %8.2f",
         1e6 * (options->report_host_time ? timing->host_seconds : timing->call_seconds),
         measurement->algorithm_gb_per_second, measurement->bus_gb_per_second);
  if (measurement->was_checked) {
    printf(" %7zu", measurement->wrong);
  } else {
    printf("%8s", "N/A");
  }
}

void table_print_row(const struct options *options, const struct row *row) {
  printf("%12zu %13zu%10s%8s%8d", shape_bytes(&row->shape), row->shape.count,
         type_names[row->shape.type], row_reduction_name(row), row->shape.root);
  for (int i = 0; i < PLACEMENTS; i++) print_measurement(options, &row->measurements[i]);
  printf("\n");
}

void table_print_summary(const struct summary *summary) {
  printf("# Out of bounds values : %zu %s\n", summary->wrong, summary->wrong ? "FAILED" : "OK");
  printf("# Avg bus bandwidth    : %g\n", summary->mean_bus_gb_per_second);
  if (!isnan(summary->init_seconds)) {
    printf("# Init time            : %.1f ms, and %.1f ms for the first call\n",
           1e3 * summary->init_seconds, 1e3 * summary->first_call_seconds);
  }
  if (!isnan(summary->rank_bytes_in_use)) {
    printf("# Device memory a rank : %.1f MiB after init, %.1f MiB after the calls\n",
           summary->rank_bytes_at_init / 0x1p20, summary->rank_bytes_in_use / 0x1p20);
  }
  if (!isnan(summary->floor.copy_bytes_per_second)) {
    printf("# Copy rate            : %.1f GB/s, read plus written\n",
           1e-9 * summary->floor.copy_bytes_per_second);
  }
  if (!isnan(summary->floor.empty_launch_seconds)) {
    printf("# Empty launch         : %.2f us\n", 1e6 * summary->floor.empty_launch_seconds);
  }
  printf("#\n");
}
