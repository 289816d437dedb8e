#include "timing.h"

#include <math.h>
#include <stdlib.h>

#include "fatal.h"

enum { FEWEST_ITERATIONS = 2, MAX_PROBES = 3, FEWEST_IN_GRAPH_PROBE = 8, MOST_IN_GRAPH_PROBE = 50 };

static double batch_seconds(const struct worker *worker, enum average average) {
  double sum = 0;
  double fastest = INFINITY;
  double slowest = 0;
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    const double seconds = rank_seconds(worker->job, rank);
    if (average == AVERAGE_MEAN) sum += seconds / worker->job->rank_count;
    if (average == AVERAGE_RANK_0 && rank->index == 0) sum += seconds;
    fastest = fmin(fastest, seconds);
    slowest = fmax(slowest, seconds);
  }
  if (average == AVERAGE_FASTEST) return team_combine(worker->thread, fastest, TEAM_MIN);
  if (average == AVERAGE_SLOWEST) return team_combine(worker->thread, slowest, TEAM_MAX);
  return team_combine(worker->thread, sum, TEAM_SUM);
}

// An untimed lead-in brings the ranks into step on the device, and keeps it busy while the host
// queues the batch. So the events enclose neither the launch latency nor the final wait.
static struct timing run_batch(const struct worker *worker, const struct trial *trial,
                               int iterations, enum average average) {
  const int replays = trial->in_graph ? worker->job->options->graph_launches : 0;
  if (trial->in_graph) {
    launch_replay(worker);
  } else {
    launch_directly(worker, trial, 1);
  }
  launch_record_events(worker, true);
  const double start = seconds_now();
  for (int i = 0; i < replays; i++) launch_replay(worker);
  if (!trial->in_graph) launch_directly(worker, trial, iterations);
  const double host_seconds = seconds_now() - start;
  launch_record_events(worker, false);
  launch_finish(worker);

  const double calls = (double)iterations * trial->calls_per_group * (replays ? replays : 1);
  struct timing timing = {.iterations = iterations};
  timing.call_seconds = batch_seconds(worker, average) / calls;
  timing.host_seconds = team_combine(worker->thread, host_seconds, TEAM_MAX) / calls;
  return timing;
}

// Probes are repeated, so that one hiccup does not shorten the batches of a fast library.
static int affordable_iterations(const struct worker *worker, const struct trial *trial) {
  const struct options *options = worker->job->options;
  if (options->max_batch_ms == 0 || options->iterations <= FEWEST_ITERATIONS) {
    return options->iterations;
  }
  struct trial probe = *trial;
  probe.in_graph = false;
  const double calls_an_iteration =
      (double)trial->calls_per_group * (trial->in_graph ? options->graph_launches : 1);
  double affordable = FEWEST_ITERATIONS;
  for (int i = 0; i < MAX_PROBES && affordable < options->iterations; i++) {
    const double seconds =
        run_batch(worker, &probe, FEWEST_ITERATIONS, AVERAGE_SLOWEST).call_seconds;
    const double fitting = options->max_batch_ms * 1e-3 / (seconds * calls_an_iteration);
    affordable = fmax(affordable, fitting);
    // This is too slow for a hiccup, and too dear to repeat.
    if (fitting < 0.5) break;
  }
  if (trial->in_graph && affordable >= FEWEST_IN_GRAPH_PROBE && affordable < options->iterations) {
    // The host's time to launch a call, which bounded the probes above, does not count in a graph.
    const int probed = (int)fmin(affordable, MOST_IN_GRAPH_PROBE);
    launch_capture(worker, trial, probed);
    const double seconds = run_batch(worker, trial, probed, AVERAGE_SLOWEST).call_seconds;
    launch_discard_graphs(worker);
    affordable = fmax(affordable, options->max_batch_ms * 1e-3 / (seconds * calls_an_iteration));
  }
  return (int)fmin(affordable, options->iterations);
}

struct timing timing_measure(const struct worker *worker, const struct trial *trial) {
  const struct options *options = worker->job->options;
  launch_directly(worker, trial, options->warm_up_iterations);
  launch_finish(worker);
  const int iterations = affordable_iterations(worker, trial);
  if (trial->in_graph) launch_capture(worker, trial, iterations);

  double *call_seconds = allocate_array((size_t)options->batches, sizeof *call_seconds);
  double *host_seconds = allocate_array((size_t)options->batches, sizeof *host_seconds);
  for (int i = 0; i < options->batches; i++) {
    const struct timing batch =
        run_batch(worker, trial, iterations, (enum average)options->average);
    call_seconds[i] = batch.call_seconds;
    host_seconds[i] = batch.host_seconds;
  }
  const struct timing timing = {.call_seconds = median(call_seconds, options->batches),
                                .host_seconds = median(host_seconds, options->batches),
                                .iterations = iterations};
  free(call_seconds);
  free(host_seconds);
  if (trial->in_graph) launch_discard_graphs(worker);
  return timing;
}
