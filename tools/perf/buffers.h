// The ranks' send and receive buffers. Every worker calls these, while no rank has work in flight.
#ifndef PARTCCL_TOOLS_PERF_BUFFERS_H
#define PARTCCL_TOOLS_PERF_BUFFERS_H

#include "job.h"

void buffers_allocate(const struct worker *worker, enum buffer_kind kind);
void buffers_release(const struct worker *worker, enum buffer_kind kind);

#endif
