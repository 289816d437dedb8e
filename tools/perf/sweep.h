// One worker's part in a run: init, then every kind of buffer, operation, type, operator, root and
// size.
#ifndef PARTCCL_TOOLS_PERF_SWEEP_H
#define PARTCCL_TOOLS_PERF_SWEEP_H

#include "job.h"

// Returns the number of wrong elements on all ranks.
size_t sweep_run(const struct worker *worker);

#endif
