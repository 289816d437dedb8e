#ifndef PARTCCL_TOOLS_PERF_SECONDS_H
#define PARTCCL_TOOLS_PERF_SECONDS_H

double seconds_now(void);

// Sorts the values.
double median(double *values, int count);

#endif
