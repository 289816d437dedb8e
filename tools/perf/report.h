// Hands the results to the table and the JSON file. Only rank 0's worker has a report.
#ifndef PARTCCL_TOOLS_PERF_REPORT_H
#define PARTCCL_TOOLS_PERF_REPORT_H

#include "json.h"

struct report {
  const struct options *options;
  struct json_file json;
  double bus_bandwidth_sum;
  size_t measurement_count;
};

struct report report_begin(const struct job *job, const struct floor *floor);
void report_row(struct report *report, const struct row *row);
// Adds the mean bus bandwidth to the summary.
void report_end(struct report *report, struct summary summary);

#endif
