#include "launch.h"

#include "fatal.h"

int trial_slots(const struct job *job, const struct trial *trial) {
  const size_t bytes = shape_bytes(&trial->shape);
  const size_t fitting = bytes ? options_buffer_bytes(job->options) / bytes : 1;
  return fitting < (size_t)trial->calls_per_group ? (int)fitting : trial->calls_per_group;
}

unsigned char *trial_first_slot(const struct job *job, const struct trial *trial,
                                const struct rank_buffer *buffer) {
  return (unsigned char *)buffer->memory.data +
         ((size_t)job->options->misalignment * type_bytes(trial->shape.type));
}

// In place, the smaller buffer is the rank's own block of the larger.
static size_t start_of(const struct trial *trial, int rank, bool is_split, bool other_is_split) {
  return trial->in_place && !is_split && other_is_split ? (size_t)rank * trial->shape.count : 0;
}

size_t trial_input_start(const struct trial *trial, int rank) {
  const struct operation *operation = &operations[trial->shape.operation];
  return start_of(trial, rank, operation->splits_input, operation->splits_output);
}

size_t trial_output_start(const struct trial *trial, int rank) {
  const struct operation *operation = &operations[trial->shape.operation];
  return start_of(trial, rank, operation->splits_output, operation->splits_input);
}

static void issue_calls(const struct job *job, const struct trial *trial, const struct rank *rank,
                        int step) {
  const struct operation *operation = &operations[trial->shape.operation];
  void (*issue)(const struct call *) = job->options->mpi ? operation->run_in_mpi : operation->issue;
  const size_t element_bytes = type_bytes(trial->shape.type);
  const unsigned char *send =
      trial_first_slot(job, trial, trial->in_place ? &rank->receive : &rank->send) +
      (trial_input_start(trial, rank->index) * element_bytes);
  unsigned char *receive = trial_first_slot(job, trial, &rank->receive) +
                           (trial_output_start(trial, rank->index) * element_bytes);
  const size_t stride = shape_bytes(&trial->shape);
  const size_t end = (size_t)trial_slots(job, trial) * stride;
  size_t slot = 0;
  struct call call = {.shape = &trial->shape,
                      .rank = rank->index,
                      .step = step,
                      .op = rank->op,
                      .comm = rank->comm,
                      .stream = rank->stream};
  for (int i = 0; i < trial->calls_per_group; i++) {
    call.send = send + slot;
    call.receive = receive + slot;
    if (operation->operators == SUM_WITH_BIAS) {
      call.bias = trial_first_slot(job, trial, &rank->bias) + slot;
    }
    issue(&call);
    slot = slot + stride < end ? slot + stride : 0;
  }
}

static void issue_group(const struct worker *worker, const struct trial *trial) {
  const struct job *job = worker->job;
  const bool has_several_ranks = worker->end - worker->first > 1;
  const bool needs_group = !job->options->mpi && !trial->is_empty_launch &&
                           (has_several_ranks || trial->calls_per_group > 1);
  for (int step = 0; step < shape_steps(&trial->shape); step++) {
    if (needs_group) NCCL(ncclGroupStart);
    for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
      if (has_several_ranks) rank_select(job, rank);
      if (trial->is_empty_launch) {
        require(job->client->launch_empty_kernel(rank->stream));
      } else {
        issue_calls(job, trial, rank, step);
      }
    }
    if (needs_group) NCCL(ncclGroupEnd);
  }
}

void launch_directly(const struct worker *worker, const struct trial *trial, int iterations) {
  const int blocking = worker->job->options->blocking;
  rank_select(worker->job, worker->first);
  for (int i = 1; i <= iterations; i++) {
    issue_group(worker, trial);
    if (blocking == BLOCKING_WAIT) {
      launch_wait(worker);
    } else if (blocking != BLOCKING_OFF) {
      launch_finish(worker);
    } else if (i % MAX_LAUNCHES_AHEAD == 0) {
      team_meet_threads();
    }
  }
}

void launch_capture(const struct worker *worker, const struct trial *trial, int iterations) {
  launch_begin_capture(worker);
  for (int i = 0; i < iterations; i++) issue_group(worker, trial);
  launch_end_capture(worker);
}
