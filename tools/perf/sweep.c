#include "sweep.h"

#include <math.h>

#include "buffers.h"
#include "check.h"
#include "copy_rate.h"
#include "fatal.h"
#include "report.h"
#include "table.h"

struct sweep {
  const struct worker *worker;
  const struct options *options;
  struct choices operations;  // those that can run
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
  const double gigabytes = 1e-9 * shape_algorithm_bytes(&trial->shape);
  if (measurement.timing.call_seconds > 0) {
    measurement.algorithm_gb_per_second = gigabytes / measurement.timing.call_seconds;
  }
  measurement.bus_gb_per_second =
      measurement.algorithm_gb_per_second * shape_bus_factor(&trial->shape);
  if (trial->in_place && operations[trial->shape.operation].overlap_is_unchecked)
    return measurement;
  for (int i = 0; i < sweep->options->checks; i++) {
    measurement.was_checked = true;
    measurement.wrong += checker_run(&sweep->checker, trial);
  }
  sweep->summary.wrong += measurement.wrong;
  return measurement;
}

static bool runs_in_graph(const struct options *options, size_t bytes) {
  return options->graph_launches > 0 && bytes <= options->graph_max_bytes;
}

static double measure_empty_launch(const struct sweep *sweep) {
  const struct trial trial = {.is_empty_launch = true,
                              .in_graph = runs_in_graph(sweep->options, sweep->options->min_bytes),
                              .calls_per_group = 1};
  // The first launch loads the kernel, which a capture would not allow.
  launch_directly(sweep->worker, &trial, 1);
  return timing_measure(sweep->worker, &trial).call_seconds;
}

static struct floor measure_floor(const struct sweep *sweep) {
  const struct worker *worker = sweep->worker;
  struct floor floor = {NAN, NAN};
  team_meet(worker->thread);
  if (worker_is_leader(worker) && sweep->options->copy_rate) {
    floor.copy_bytes_per_second = copy_rate_measure(worker->job->client, worker->first->device);
  }
  team_meet(worker->thread);
  note_progress(sweep);
  if (sweep->options->empty_launch) floor.empty_launch_seconds = measure_empty_launch(sweep);
  return floor;
}

static void measure_row(struct sweep *sweep, struct row row, size_t bytes, int calls_per_group) {
  const struct options *options = sweep->options;
  note_progress(sweep);
  row.requested_bytes = bytes;
  row.calls_per_group = calls_per_group;
  row.shape.count = shape_count_for(&row.shape, bytes);
  row.in_graph = runs_in_graph(options, bytes);
  struct trial trial = {
      .shape = row.shape, .in_graph = row.in_graph, .calls_per_group = calls_per_group};
  row.measurements[OUT_OF_PLACE] = measure(sweep, &trial);
  trial.in_place = true;
  // MPI has other rules for the rest.
  if (!options->out_of_place_only && (!options->mpi || row.shape.operation == ALL_REDUCE)) {
    row.measurements[IN_PLACE] = measure(sweep, &trial);
  }
  if (worker_is_leader(sweep->worker)) report_row(&sweep->report, &row);
}

static void sweep_sizes(struct sweep *sweep, struct row row) {
  const struct options *options = sweep->options;
  for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;
       bytes = options_next_size(options, bytes)) {
    measure_row(sweep, row, bytes, options->calls_per_group);
  }
  if (options->small_group_calls == 0) return;
  if (worker_is_leader(sweep->worker)) table_print_small_groups(options->small_group_calls);
  measure_row(sweep, row, options->min_bytes, options->small_group_calls);
}

static void sweep_roots(struct sweep *sweep, struct row row) {
  const struct options *options = sweep->options;
  int first = options->root;
  int last = options->root;
  if (operations[row.shape.operation].direction == NO_ROOT) {
    first = last = -1;
  } else if (options->root == EVERY_ROOT) {
    first = 0;
    last = row.shape.rank_count - 1;
  }
  for (row.shape.root = first; row.shape.root <= last; row.shape.root++) {
    for (long cycle = 0; options->cycles == 0 || cycle < options->cycles; cycle++) {
      sweep_sizes(sweep, row);
    }
  }
}

static void sweep_reduction(struct sweep *sweep, struct row row) {
  const struct worker *worker = sweep->worker;
  const bool has_scalar = row.reduction == REDUCE_MULSUM;
  checker_set_pattern(&sweep->checker, &row.shape, row.reduction);
  for (struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank->op = (ncclRedOp_t)row.reduction;
    if (!has_scalar) continue;
    uint64_t scalar = element_encode(row.shape.type, pattern_scalar(rank->index), 1);
    NCCL(ncclRedOpCreatePreMulSum, &rank->op, &scalar, row.shape.type, ncclScalarHostImmediate,
         rank->comm);
  }
  sweep_roots(sweep, row);
  for (const struct rank *rank = worker->first; has_scalar && rank < worker->end; rank++) {
    NCCL(ncclRedOpDestroy, rank->op, rank->comm);
  }
}

static void sweep_operation(struct sweep *sweep, enum operation_id operation,
                            enum buffer_kind kind) {
  const struct options *options = sweep->options;
  const struct choices reductions = operations[operation].operators == ANY_OPERATOR
                                        ? options->reductions
                                        : (struct choices){1, {REDUCE_SUM}};
  struct row row = {
      .buffer_kind = kind,
      .shape = {.operation = operation, .rank_count = sweep->worker->job->rank_count}};
  if (worker_is_leader(sweep->worker)) table_print_headings(options, operation, kind);
  for (int i = 0; i < options->types.count; i++) {
    for (int j = 0; j < reductions.count; j++) {
      row.shape.type = (ncclDataType_t)options->types.values[i];
      row.reduction = (enum reduction)reductions.values[j];
      sweep_reduction(sweep, row);
    }
  }
}

static void sweep_buffer_kind(struct sweep *sweep, enum buffer_kind kind) {
  note_progress(sweep);
  buffers_allocate(sweep->worker, kind);
  const double free_before = free_bytes_a_rank(sweep);
  for (int i = 0; i < sweep->operations.count; i++) {
    sweep_operation(sweep, (enum operation_id)sweep->operations.values[i], kind);
  }
  // Peers may still be releasing the previous kind of buffer.
  sweep->summary.rank_bytes_in_use += fmax(0, free_before - free_bytes_a_rank(sweep));
  note_progress(sweep);
  buffers_release(sweep->worker, kind);
}

// One that cannot run is skipped if another can.
static struct choices runnable_operations(const struct worker *worker) {
  const struct job *job = worker->job;
  const struct options *options = job->options;
  struct choices runnable = {0};
  for (int i = 0; i < options->operations.count; i++) {
    const enum operation_id operation = (enum operation_id)options->operations.values[i];
    if (operations[operation].direction != NO_ROOT && options->root >= job->rank_count) {
      fatal(EXIT_USAGE, "--root is %d, but the last rank is %d", options->root,
            job->rank_count - 1);
    }
    const char *obstacle = operation_obstacle(operation, job->rank_count, options->mpi);
    if (!obstacle) {
      runnable.values[runnable.count++] = (int)operation;
    } else if (runnable.count == 0 && i == options->operations.count - 1) {
      fatal(EXIT_USAGE, "cannot run %s: %s", operation_names[operation], obstacle);
    } else if (worker_is_leader(worker)) {
      table_print_skipped(operation, obstacle);
    }
  }
  return runnable;
}

size_t sweep_run(const struct worker *worker) {
  const struct job *job = worker->job;
  const struct options *options = job->options;
  struct sweep sweep = {.worker = worker,
                        .options = options,
                        .operations = runnable_operations(worker),
                        .checker = checker_create(worker),
                        .summary = {.init_seconds = NAN, .first_call_seconds = NAN}};
  sweep.summary.floor = measure_floor(&sweep);
  if (worker_is_leader(worker)) sweep.report = report_begin(job, &sweep.summary.floor);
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
