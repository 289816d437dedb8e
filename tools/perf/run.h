// A perf program from the job's creation to its end.
#ifndef PARTCCL_TOOLS_PERF_RUN_H
#define PARTCCL_TOOLS_PERF_RUN_H

#include "job.h"

// Each worker runs `work`, which counts the whole job's wrong results. Gives the exit status.
int run_workers(const struct options *options, size_t (*work)(const struct worker *worker));

#endif
