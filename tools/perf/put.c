// Times ncclPutSignal between pairs of ranks: 0 and 1, 2 and 3, and so on.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "buffers.h"
#include "fatal.h"
#include "run.h"
#include "seconds.h"
#include "streams.h"

enum side { EVEN, ODD };
enum { POISON = 0xff };

struct trial {
  const struct worker *worker;
  size_t bytes;
  void (*issue)(const struct trial *trial, int iterations);
  int puts_an_iteration;
  bool comes_back;
};

static void put(const struct rank *rank, size_t bytes) {
  const struct rank_buffer *from = rank->index % 2 == EVEN ? &rank->send : &rank->receive;
  NCCL(ncclPutSignal, from->memory.data, bytes, ncclUint8, rank->index ^ 1, rank->receive.window, 0,
       0, 0, 0, rank->comm, rank->stream);
}

static void signal_partner(const struct rank *rank, size_t count) {
  for (; count > 0; count--) NCCL(ncclSignal, rank->index ^ 1, 0, 0, 0, rank->comm, rank->stream);
}

static void wait_for_partner(const struct rank *rank, size_t count) {
  ncclWaitSignalDesc_t wait = {.opCnt = (int)count, .peer = rank->index ^ 1};
  NCCL(ncclWaitSignal, 1, &wait, rank->comm, rank->stream);
}

static void on_side(const struct worker *worker, enum side side,
                    void (*call)(const struct rank *rank, size_t amount), size_t amount) {
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    if (rank->index % 2 != (int)side) continue;
    if (worker->end - worker->first > 1) rank_select(worker->job, rank);
    call(rank, amount);
  }
}

// NCCL connects the ranks in their first one-sided calls, which all must make together.
static void greet(const struct worker *worker) {
  for (int step = 0; step < 2; step++) {
    NCCL(ncclGroupStart);
    on_side(worker, EVEN, step == 0 ? signal_partner : wait_for_partner, 1);
    on_side(worker, ODD, step == 0 ? signal_partner : wait_for_partner, 1);
    NCCL(ncclGroupEnd);
  }
  launch_finish(worker);
}

// The odd rank sends back what it got.
static void issue_ping_pong(const struct trial *trial, int iterations) {
  for (int i = 1; i <= iterations; i++) {
    on_side(trial->worker, EVEN, put, trial->bytes);
    on_side(trial->worker, ODD, wait_for_partner, 1);
    on_side(trial->worker, ODD, put, trial->bytes);
    on_side(trial->worker, EVEN, wait_for_partner, 1);
    if (i % (MAX_LAUNCHES_AHEAD / 4) == 0) team_meet_threads();
  }
}

// The odd rank answers only the last put.
static void issue_one_way(const struct trial *trial, int iterations) {
  for (int i = 0; i < iterations; i++) on_side(trial->worker, EVEN, put, trial->bytes);
  on_side(trial->worker, ODD, wait_for_partner, (size_t)iterations);
  on_side(trial->worker, ODD, signal_partner, 1);
  on_side(trial->worker, EVEN, wait_for_partner, 1);
}

// Never the poison.
static unsigned char message_byte(const struct rank *rank, size_t bytes, size_t index) {
  return (unsigned char)((index + (index / 65521) + bytes + (size_t)(rank->index / 2)) % 251);
}

// With a byte beyond the message, where the buffers have one.
static size_t checked_bytes(const struct trial *trial) {
  return trial->bytes + (trial->bytes < trial->worker->job->options->max_bytes);
}

static void load(const struct trial *trial, unsigned char *host) {
  const struct job *job = trial->worker->job;
  for (const struct rank *rank = trial->worker->first; rank < trial->worker->end; rank++) {
    rank_select(job, rank);
    for (size_t i = 0; i < trial->bytes; i++) host[i] = message_byte(rank, trial->bytes, i);
    require(
        job->client->copy(rank->send.memory.data, host, trial->bytes, rank->stream) &&
        job->client->fill(rank->receive.memory.data, POISON, checked_bytes(trial), rank->stream) &&
        job->client->stream_synchronize(rank->stream));
  }
  team_meet(trial->worker->thread);
}

static size_t count_wrong(const struct trial *trial, unsigned char *host) {
  const struct job *job = trial->worker->job;
  const size_t checked = checked_bytes(trial);
  size_t wrong = 0;
  for (const struct rank *rank = trial->worker->first; rank < trial->worker->end; rank++) {
    const size_t received = rank->index % 2 == ODD || trial->comes_back ? trial->bytes : 0;
    rank_select(job, rank);
    require(job->client->copy(host, rank->receive.memory.data, checked, rank->stream) &&
            job->client->stream_synchronize(rank->stream));
    for (size_t i = 0; i < checked; i++) {
      wrong += host[i] != (i < received ? message_byte(rank, trial->bytes, i) : POISON);
    }
  }
  return (size_t)team_combine(trial->worker->thread, (double)wrong, TEAM_SUM);
}

// Of the slowest pair, for one put. An untimed iteration first brings the ranks into step.
static double time_batch(const struct trial *trial) {
  const struct worker *worker = trial->worker;
  const struct options *options = worker->job->options;
  trial->issue(trial, 1);
  launch_record_events(worker, true);
  for (int i = 0; i < options->graph_launches; i++) launch_replay(worker);
  if (options->graph_launches == 0) trial->issue(trial, options->iterations);
  launch_record_events(worker, false);
  launch_finish(worker);
  double slowest = 0;
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    if (rank->index % 2 == EVEN) slowest = fmax(slowest, rank_seconds(worker->job, rank));
  }
  return team_combine(worker->thread, slowest, TEAM_MAX) / trial->puts_an_iteration /
         options->iterations / fmax(options->graph_launches, 1);
}

static double time_put(const struct trial *trial) {
  const struct options *options = trial->worker->job->options;
  if (options->warm_up_iterations > 0) trial->issue(trial, options->warm_up_iterations);
  launch_finish(trial->worker);
  if (options->graph_launches > 0) {
    launch_begin_capture(trial->worker);
    trial->issue(trial, options->iterations);
    launch_end_capture(trial->worker);
  }
  double *seconds = allocate_array((size_t)options->batches, sizeof *seconds);
  for (int i = 0; i < options->batches; i++) seconds[i] = time_batch(trial);
  const double typical = median(seconds, options->batches);
  free(seconds);
  if (options->graph_launches > 0) launch_discard_graphs(trial->worker);
  return typical;
}

// Prints the size's row, and counts the wrong bytes.
static size_t measure_size(const struct worker *worker, size_t bytes, unsigned char *host) {
  const struct trial trials[] = {{worker, bytes, issue_ping_pong, 2, true},
                                 {worker, bytes, issue_one_way, 1, false}};
  double seconds[2];
  size_t wrong = 0;
  for (int i = 0; i < 2; i++) {
    load(&trials[i], host);
    seconds[i] = time_put(&trials[i]);
    wrong += count_wrong(&trials[i], host);
  }
  if (worker_is_leader(worker)) {
    printf("%12zu %15.2f %13.2f %15.2f %8zu\n", bytes, seconds[0] * 1e6, seconds[1] * 1e6,
           (double)bytes / seconds[1] * 1e-9, wrong);
  }
  return wrong;
}

static void note_progress(const struct worker *worker) {
  if (worker->thread == 0) expect_progress_within(worker->job->options->timeout_seconds);
}

static size_t sweep_sizes(const struct worker *worker, enum buffer_kind kind) {
  const struct options *options = worker->job->options;
  unsigned char *host = allocate_array(options->max_bytes + 1, 1);
  buffers_allocate(worker, kind);
  greet(worker);
  if (worker_is_leader(worker)) {
    printf("# %s buffers, %s\n#%11s %15s %13s %15s %8s\n", buffer_kind_names[kind],
           options->graph_launches > 0 ? "in graphs" : "direct calls", "size (B)", "ping-pong (us)",
           "one way (us)", "one way (GB/s)", "#wrong");
  }
  size_t wrong = 0;
  for (size_t bytes = options->min_bytes; bytes <= options->max_bytes;
       bytes = options_next_size(options, bytes)) {
    note_progress(worker);
    wrong += measure_size(worker, bytes, host);
  }
  buffers_release(worker, kind);
  free(host);
  return wrong;
}

static size_t work(const struct worker *worker) {
  const struct job *job = worker->job;
  if (job->rank_count % 2 != 0) {
    fatal(EXIT_USAGE, "ranks form pairs, so they cannot be %d; try -t 2", job->rank_count);
  }
  if (worker_is_leader(worker)) {
    printf("# put_perf on the %s back end: %d ranks in %d processes, on %s\n", job->client->name,
           job->rank_count, job->position.process_count, job->places->info.name);
  }
  note_progress(worker);
  worker_create_comms(worker);
  size_t wrong = 0;
  for (int i = 0; i < job->options->buffer_kinds.count; i++) {
    wrong += sweep_sizes(worker, (enum buffer_kind)job->options->buffer_kinds.values[i]);
  }
  worker_destroy_comms(worker);
  return wrong;
}

int main(int argc, char **argv) {
  static const char *const flags[] = {
      "minbytes", "maxbytes", "stepbytes",    "stepfactor", "nthreads",  "ngpus",   "green",
      "buffers",  "iters",    "warmup_iters", "batches",    "cudagraph", "timeout", NULL};
  struct options options = options_parse(&(struct usage){"put", flags}, argc, argv);
  options.register_buffers = REGISTER_WINDOWS;
  return run_workers(&options, work);
}
