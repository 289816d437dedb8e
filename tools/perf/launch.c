#include "launch.h"

#include "collective.h"
#include "fatal.h"

static unsigned char *first_element(const struct job *job, const struct trial *trial,
                                    const struct rank_buffer *buffer) {
  return (unsigned char *)buffer->memory.data +
         ((size_t)job->options->misalignment * type_bytes(trial->type));
}

unsigned char *trial_input(const struct job *job, const struct trial *trial,
                           const struct rank *rank) {
  return first_element(job, trial, trial->in_place ? &rank->receive : &rank->send);
}

unsigned char *trial_output(const struct job *job, const struct trial *trial,
                            const struct rank *rank) {
  return first_element(job, trial, &rank->receive);
}

static void issue_group(const struct worker *worker, const struct trial *trial) {
  const struct job *job = worker->job;
  const bool has_several_ranks = worker->end - worker->first > 1;
  const bool needs_group = !job->options->mpi && (has_several_ranks || trial->calls_per_group > 1);
  void (*issue)(const struct call *) = job->options->mpi ? collective.run_in_mpi : collective.issue;
  if (needs_group) NCCL(ncclGroupStart);
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    if (has_several_ranks) rank_select(job, rank);
    const struct call call = {.send = trial_input(job, trial, rank),
                              .receive = trial_output(job, trial, rank),
                              .count = trial->count,
                              .type = trial->type,
                              .op = rank->op,
                              .comm = rank->comm,
                              .stream = rank->stream};
    for (int i = 0; i < trial->calls_per_group; i++) issue(&call);
  }
  if (needs_group) NCCL(ncclGroupEnd);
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
