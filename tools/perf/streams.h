// What a worker does with its ranks' streams, whatever the calls in them.
//
// A rank's kernel may spin until its peers' kernels start, and many driver calls wait for every
// kernel of the process. So work goes out breadth first, and anything but a launch happens only
// after launch_finish, when all ranks are idle. Every worker makes the same sequence of calls.
#ifndef PARTCCL_TOOLS_PERF_STREAMS_H
#define PARTCCL_TOOLS_PERF_STREAMS_H

#include "job.h"

// A thread that filled its launch queue would block inside the driver, where others need to enter.
enum { MAX_LAUNCHES_AHEAD = 128 };

// Each rank gets a graph of its own. The end returns when all ranks are idle.
void launch_begin_capture(const struct worker *worker);
void launch_end_capture(const struct worker *worker);
void launch_replay(const struct worker *worker);
void launch_discard_graphs(const struct worker *worker);

// Wait until this worker's ranks are idle, or every rank of the job.
void launch_wait(const struct worker *worker);
void launch_finish(const struct worker *worker);

void launch_record_events(const struct worker *worker, bool is_start);
// Between those events.
double rank_seconds(const struct job *job, const struct rank *rank);

#endif
