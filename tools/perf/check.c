// A rank's input buffer holds its pattern from end to end, so an element's value follows from the
// rank and the place that it came from.
#include "check.h"

#include <stdlib.h>
#include <string.h>

#include "fatal.h"

enum { STAGING_BYTES = 4 << 20, PHASE_STEP = 101, POISON = 0xa5 };
// The patterns after those of the ranks.
enum { BIAS, REDUCED, POISONED, EXTRA_PATTERNS };

static size_t smaller(size_t a, size_t b) {
  return a < b ? a : b;
}

static unsigned char *pattern_of(const struct checker *checker, int rank) {
  return checker->patterns + ((size_t)rank * PATTERN_BYTES);
}

static unsigned char *extra_pattern(const struct checker *checker, int which) {
  return pattern_of(checker, checker->worker->job->rank_count + which);
}

struct checker checker_create(const struct worker *worker) {
  struct checker checker = {
      .worker = worker,
      .patterns = allocate_array((size_t)worker->job->rank_count + EXTRA_PATTERNS, PATTERN_BYTES)};
  memset(extra_pattern(&checker, POISONED), POISON, PATTERN_BYTES);
  const struct client *client = worker->job->client;
  require(client->device_select(worker->first->device) &&
          client->allocate(CLIENT_MEMORY_PINNED, STAGING_BYTES, NULL, &checker.staging));
  return checker;
}

void checker_destroy(const struct checker *checker) {
  const struct client *client = checker->worker->job->client;
  require(client->device_select(checker->worker->first->device) &&
          client->release(&checker->staging, NULL));
  free(checker->patterns);
}

void checker_set_pattern(struct checker *checker, const struct shape *shape,
                         enum reduction reduction) {
  const struct operation *operation = &operations[shape->operation];
  const struct worker *worker = checker->worker;
  if (operation->operators == NO_OPERATOR) {
    // Its inputs are the most varied.
    checker->pattern = pattern_make(shape->type, REDUCE_MAX, shape->rank_count);
    for (int rank = 0; rank < shape->rank_count; rank++) {
      pattern_write_input(&checker->pattern, rank, pattern_of(checker, rank));
    }
    return;
  }
  // The bias counts as the input of one more rank.
  const bool has_bias = operation->operators == SUM_WITH_BIAS;
  checker->pattern = pattern_make(shape->type, reduction, shape->rank_count + has_bias);
  pattern_write_result(&checker->pattern, extra_pattern(checker, REDUCED));
  if (has_bias) {
    pattern_write_input(&checker->pattern, shape->rank_count, extra_pattern(checker, BIAS));
  }
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    pattern_write_input(&checker->pattern, rank->index, pattern_of(checker, rank->index));
  }
}

static size_t used_bytes(const struct job *job, const struct trial *trial) {
  return (size_t)trial_slots(job, trial) * shape_bytes(&trial->shape);
}

// Only one period comes from the host. The device doubles it until the buffer is full.
static void load_buffer(const struct checker *checker, const struct trial *trial,
                        const struct rank *rank, const struct rank_buffer *buffer,
                        const unsigned char *pattern) {
  const struct job *job = checker->worker->job;
  const size_t element_bytes = type_bytes(trial->shape.type);
  const size_t bytes = used_bytes(job, trial);
  unsigned char *data = trial_first_slot(job, trial, buffer);
  size_t filled = smaller(bytes, PATTERN_PERIOD * element_bytes);
  require(
      job->client->copy(data, pattern + (checker->phase * element_bytes), filled, rank->stream));
  for (; filled < bytes; filled *= 2) {
    require(job->client->copy(data + filled, data, smaller(filled, bytes - filled), rank->stream));
  }
}

static void load_rank(const struct checker *checker, const struct trial *trial,
                      const struct rank *rank) {
  const struct job *job = checker->worker->job;
  rank_select(job, rank);
  load_buffer(checker, trial, rank, trial->in_place ? &rank->receive : &rank->send,
              pattern_of(checker, rank->index));
  if (operations[trial->shape.operation].operators == SUM_WITH_BIAS) {
    load_buffer(checker, trial, rank, &rank->bias, extra_pattern(checker, BIAS));
  }
  if (!trial->in_place) {
    require(job->client->fill(trial_first_slot(job, trial, &rank->receive), POISON,
                              used_bytes(job, trial), rank->stream));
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

// Reads a rank's receive buffer from front to back, through the staging buffer. All in elements.
struct reader {
  const struct checker *checker;
  const struct rank *rank;
  const unsigned char *buffer;
  size_t end;
  size_t staged_first;
  size_t staged_end;
};

static void stage_from(struct reader *reader, size_t first) {
  const struct checker *checker = reader->checker;
  const struct client *client = checker->worker->job->client;
  const size_t element_bytes = type_bytes(checker->pattern.type);
  const size_t count = smaller(STAGING_BYTES / element_bytes, reader->end - first);
  require(client->copy(checker->staging.data, reader->buffer + (first * element_bytes),
                       count * element_bytes, reader->rank->stream) &&
          client->stream_synchronize(reader->rank->stream));
  reader->staged_first = first;
  reader->staged_end = first + count;
}

// Compares `count` elements from `first` on with the pattern from `place` on.
static size_t count_wrong_in_range(struct reader *reader, size_t first, size_t count,
                                   const unsigned char *pattern, size_t place) {
  const struct checker *checker = reader->checker;
  const size_t element_bytes = type_bytes(checker->pattern.type);
  const unsigned char *staged = checker->staging.data;
  size_t wrong = 0;
  for (size_t done = 0; done < count;) {
    const size_t at = first + done;
    if (at >= reader->staged_end) stage_from(reader, at);
    const size_t run = smaller(smaller(count - done, reader->staged_end - at), PATTERN_PERIOD);
    const size_t position = (checker->phase + place + done) % PATTERN_PERIOD;
    wrong += pattern_count_wrong(&checker->pattern,
                                 staged + ((at - reader->staged_first) * element_bytes),
                                 pattern + (position * element_bytes), run);
    done += run;
  }
  return wrong;
}

static size_t count_wrong_in_slot(struct reader *reader, const struct trial *trial, size_t slot) {
  const struct checker *checker = reader->checker;
  const int rank = reader->rank->index;
  size_t first = slot + trial_output_start(trial, rank);
  size_t wrong = 0;
  for (int i = 0; i < shape_piece_count(&trial->shape); i++) {
    const struct piece piece = shape_piece(&trial->shape, rank, i);
    const unsigned char *pattern = extra_pattern(checker, REDUCED);
    size_t place = slot + piece.source_first;
    if (piece.source == SOURCE_UNTOUCHED) {
      pattern = trial->in_place ? pattern_of(checker, rank) : extra_pattern(checker, POISONED);
      place = first;
    } else if (piece.source != SOURCE_REDUCED) {
      pattern = pattern_of(checker, piece.source);
      place += trial_input_start(trial, piece.source);
    }
    wrong += count_wrong_in_range(reader, first, piece.count, pattern, place);
    first += piece.count;
  }
  return wrong;
}

static size_t count_wrong(const struct checker *checker, const struct trial *trial,
                          const struct rank *rank) {
  const struct job *job = checker->worker->job;
  const size_t slots = (size_t)trial_slots(job, trial);
  const size_t stride = shape_bytes(&trial->shape) / type_bytes(trial->shape.type);
  struct reader reader = {.checker = checker,
                          .rank = rank,
                          .buffer = trial_first_slot(job, trial, &rank->receive),
                          .end = ((slots - 1) * stride) + trial_output_start(trial, rank->index) +
                                 shape_output_count(&trial->shape)};
  size_t wrong = 0;
  rank_select(job, rank);
  for (size_t slot = 0; slot < slots; slot++) {
    wrong += count_wrong_in_slot(&reader, trial, slot * stride);
  }
  return wrong;
}

static void run_one_group(const struct worker *worker, struct trial trial) {
  trial.calls_per_group = trial_slots(worker->job, &trial);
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
  run_one_group(worker, *trial);
  size_t wrong = 0;
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    wrong += count_wrong(checker, trial, rank);
  }
  return (size_t)team_combine(worker->thread, (double)wrong, TEAM_SUM);
}
