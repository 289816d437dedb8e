#include "check.h"

#include <stdlib.h>

#include "fatal.h"

enum { STAGING_BYTES = 4 << 20, PHASE_STEP = 101, POISON = 0xa5 };

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

struct checker checker_create(const struct worker *worker) {
  struct checker checker = {
      .worker = worker,
      .inputs = allocate_array((size_t)(worker->end - worker->first), PATTERN_BYTES),
      .expected = allocate_array(1, PATTERN_BYTES)};
  const struct client *client = worker->job->client;
  require(client->device_select(worker->first->device) &&
          client->allocate(CLIENT_MEMORY_PINNED, STAGING_BYTES, NULL, &checker.staging));
  return checker;
}

void checker_destroy(const struct checker *checker) {
  const struct client *client = checker->worker->job->client;
  require(client->device_select(checker->worker->first->device) &&
          client->release(&checker->staging, NULL));
  free(checker->inputs);
  free(checker->expected);
}

static unsigned char *input_of(const struct checker *checker, const struct rank *rank) {
  return checker->inputs + ((rank - checker->worker->first) * PATTERN_BYTES);
}

void checker_set_pattern(struct checker *checker, ncclDataType_t type, enum reduction reduction) {
  const struct worker *worker = checker->worker;
  checker->pattern = pattern_make(type, reduction, worker->job->rank_count);
  pattern_write_result(&checker->pattern, checker->expected);
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    pattern_write_input(&checker->pattern, rank->index, input_of(checker, rank));
  }
}

// Only one period comes from the host. The device doubles it until the buffer is full.
static void load_rank(const struct checker *checker, const struct trial *trial,
                      const struct rank *rank) {
  const struct job *job = checker->worker->job;
  const size_t element_bytes = type_bytes(trial->type);
  const size_t bytes = trial->count * element_bytes;
  unsigned char *input = trial_input(job, trial, rank);
  size_t filled = smaller(bytes, PATTERN_PERIOD * element_bytes);
  rank_select(job, rank);
  require(job->client->copy(input, input_of(checker, rank) + (checker->phase * element_bytes),
                            filled, rank->stream));
  for (; filled < bytes; filled *= 2) {
    require(
        job->client->copy(input + filled, input, smaller(filled, bytes - filled), rank->stream));
  }
  if (!trial->in_place) {
    require(job->client->fill(trial_output(job, trial, rank), POISON, bytes, rank->stream));
  }
}

void checker_load(struct checker *checker, const struct trial *trial) {
  const struct worker *worker = checker->worker;
  checker->phase = (checker->phase + PHASE_STEP) % PATTERN_PERIOD;
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    load_rank(checker, trial, rank);
  }
  launch_finish(worker);
}

static size_t count_wrong_in_staging(const struct checker *checker, size_t count) {
  const size_t element_bytes = type_bytes(checker->pattern.type);
  const unsigned char *actual = checker->staging.data;
  const unsigned char *expected = checker->expected + (checker->phase * element_bytes);
  size_t wrong = 0;
  for (size_t first = 0; first < count; first += PATTERN_PERIOD) {
    wrong += pattern_count_wrong(&checker->pattern, actual + (first * element_bytes), expected,
                                 smaller(PATTERN_PERIOD, count - first));
  }
  return wrong;
}

static size_t count_wrong(const struct checker *checker, const struct trial *trial,
                          const struct rank *rank) {
  const struct job *job = checker->worker->job;
  const size_t element_bytes = type_bytes(trial->type);
  const size_t piece = STAGING_BYTES / element_bytes / PATTERN_PERIOD * PATTERN_PERIOD;
  const unsigned char *output = trial_output(job, trial, rank);
  size_t wrong = 0;
  rank_select(job, rank);
  for (size_t first = 0; first < trial->count; first += piece) {
    const size_t count = smaller(piece, trial->count - first);
    require(job->client->copy(checker->staging.data, output + (first * element_bytes),
                              count * element_bytes, rank->stream) &&
            job->client->stream_synchronize(rank->stream));
    wrong += count_wrong_in_staging(checker, count);
  }
  return wrong;
}

static void run_one_call(const struct worker *worker, struct trial trial) {
  trial.calls_per_group = 1;
  if (trial.in_graph) {
    launch_capture(worker, &trial, 1);
    launch_replay(worker);
  } else {
    launch_directly(worker, &trial, 1);
  }
  launch_finish(worker);
  if (trial.in_graph) launch_discard_graphs(worker);
}

size_t checker_run(struct checker *checker, const struct trial *trial) {
  const struct worker *worker = checker->worker;
  checker_load(checker, trial);
  run_one_call(worker, *trial);
  size_t wrong = 0;
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    wrong += count_wrong(checker, trial, rank);
  }
  return (size_t)team_combine(worker->thread, (double)wrong, TEAM_SUM);
}
