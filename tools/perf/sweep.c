#include "sweep.h"

#include <math.h>

#include "buffers.h"
#include "check.h"
#include "collective.h"
#include "copy_rate.h"
#include "fatal.h"
#include "report.h"
#include "table.h"

struct sweep {
  const struct worker *worker;
  const struct options *options;
  struct checker checker;
  struct report report;
  struct summary summary;
};

static void note_progress(const struct sweep *sweep) {
  if (sweep->worker->thread == 0) expect_progress_within(sweep->options->timeout_seconds);
}

// The free memory of rank 0's device, divided among the ranks on it. All ranks meet around this.
static double free_bytes_a_rank(const struct sweep *sweep) {
  const struct worker *worker = sweep->worker;
  const struct job *job = worker->job;
  double share = NAN;
  team_meet(worker->thread);
  if (worker_is_leader(worker) && job->client->kind != CLIENT_CPU && job->options->report_memory) {
    size_t bytes = 0;
    require(job->client->device_select(worker->first->device) && job->client->free_memory(&bytes));
    share = (double)bytes / job_ranks_on_first_device(job);
  }
  team_meet(worker->thread);
  return share;
}

static double slowest_since(const struct sweep *sweep, double start) {
  return team_combine(sweep->worker->thread, seconds_now() - start, TEAM_MAX);
}

static void measure_init(struct sweep *sweep) {
  const double free_before = free_bytes_a_rank(sweep);
  const double start = seconds_now();
  worker_create_comms(sweep->worker);
  if (!sweep->options->mpi) sweep->summary.init_seconds = slowest_since(sweep, start);
  sweep->summary.rank_bytes_at_init = free_before - free_bytes_a_rank(sweep);
  sweep->summary.rank_bytes_in_use = sweep->summary.rank_bytes_at_init;
}

// Libraries put off some of their set-up until then.
static void measure_first_call(struct sweep *sweep, const struct trial *trial) {
  const double start = seconds_now();
  launch_directly(sweep->worker, trial, 1);
  launch_finish(sweep->worker);
  sweep->summary.first_call_seconds = slowest_since(sweep, start);
}

static struct measurement measure(struct sweep *sweep, const struct trial *trial) {
  checker_load(&sweep->checker, trial);
  if (isnan(sweep->summary.first_call_seconds)) measure_first_call(sweep, trial);
  struct measurement measurement = {.was_made = true,
                                    .timing = timing_measure(sweep->worker, trial)};
  const double gigabytes = 1e-9 * (double)(trial->count * type_bytes(trial->type));
  if (measurement.timing.call_seconds > 0) {
    measurement.algorithm_gb_per_second = gigabytes / measurement.timing.call_seconds;
  }
  measurement.bus_gb_per_second =
      measurement.algorithm_gb_per_second * collective.bus_factor(sweep->worker->job->rank_count);
  for (int i = 0; i < sweep->options->checks; i++) {
    measurement.wrong += checker_run(&sweep->checker, trial);
  }
  sweep->summary.wrong += measurement.wrong;
  return measurement;
}

static void sweep_sizes(struct sweep *sweep, struct row row) {
  const struct options *options = sweep->options;
  for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;
       bytes = options_next_size(options, bytes)) {
    note_progress(sweep);
    row.count = bytes / type_bytes(row.type);
    row.in_graph = options->graph_launches > 0 && bytes <= options->graph_max_bytes;
    struct trial trial = {.type = row.type,
                          .count = row.count,
                          .in_graph = row.in_graph,
                          .calls_per_group = options->calls_per_group};
    row.measurements[OUT_OF_PLACE] = measure(sweep, &trial);
    trial.in_place = true;
    if (!options->out_of_place_only) row.measurements[IN_PLACE] = measure(sweep, &trial);
    if (worker_is_leader(sweep->worker)) report_row(&sweep->report, &row);
  }
}

static void sweep_reduction(struct sweep *sweep, struct row row) {
  const struct worker *worker = sweep->worker;
  const bool has_scalar = row.reduction == REDUCE_MULSUM;
  checker_set_pattern(&sweep->checker, row.type, row.reduction);
  for (struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank->op = (ncclRedOp_t)row.reduction;
    if (!has_scalar) continue;
    uint64_t scalar = element_encode(row.type, pattern_scalar(rank->index), 1);
    NCCL(ncclRedOpCreatePreMulSum, &rank->op, &scalar, row.type, ncclScalarHostImmediate,
         rank->comm);
  }
  const int cycles = sweep->options->cycles;
  for (long cycle = 0; cycles == 0 || cycle < cycles; cycle++) sweep_sizes(sweep, row);
  for (const struct rank *rank = worker->first; has_scalar && rank < worker->end; rank++) {
    NCCL(ncclRedOpDestroy, rank->op, rank->comm);
  }
}

static void sweep_buffer_kind(struct sweep *sweep, enum buffer_kind kind) {
  const struct options *options = sweep->options;
  note_progress(sweep);
  buffers_allocate(sweep->worker, kind);
  const double free_before = free_bytes_a_rank(sweep);
  if (worker_is_leader(sweep->worker)) table_print_headings(options, kind);
  for (int i = 0; i < options->types.count; i++) {
    for (int j = 0; j < options->reductions.count; j++) {
      sweep_reduction(sweep,
                      (struct row){.buffer_kind = kind,
                                   .type = (ncclDataType_t)options->types.values[i],
                                   .reduction = (enum reduction)options->reductions.values[j]});
    }
  }
  // Peers may still be releasing the previous kind of buffer.
  sweep->summary.rank_bytes_in_use += fmax(0, free_before - free_bytes_a_rank(sweep));
  note_progress(sweep);
  buffers_release(sweep->worker, kind);
}

size_t sweep_run(const struct worker *worker) {
  const struct job *job = worker->job;
  const struct options *options = job->options;
  struct sweep sweep = {
      .worker = worker,
      .options = options,
      .checker = checker_create(worker),
      .summary = {.copy_bytes_per_second = NAN, .init_seconds = NAN, .first_call_seconds = NAN}};
  if (worker_is_leader(worker)) sweep.report = report_begin(job);
  team_meet(worker->thread);
  if (worker_is_leader(worker) && options->copy_rate) {
    sweep.summary.copy_bytes_per_second = copy_rate_measure(job->client, worker->first->device);
  }
  note_progress(&sweep);
  measure_init(&sweep);
  for (int i = 0; i < options->buffer_kinds.count; i++) {
    sweep_buffer_kind(&sweep, (enum buffer_kind)options->buffer_kinds.values[i]);
  }
  if (worker_is_leader(worker)) report_end(&sweep.report, sweep.summary);

  note_progress(&sweep);
  worker_destroy_comms(worker);
  checker_destroy(&sweep.checker);
  return sweep.summary.wrong;
}
