#include "streams.h"

#include "fatal.h"

void launch_wait(const struct worker *worker) {
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    require(worker->job->client->stream_synchronize(rank->stream));
    ncclResult_t state = ncclSuccess;
    if (rank->comm) NCCL(ncclCommGetAsyncError, rank->comm, &state);
    require_nccl(state, "a queued call");
  }
}

void launch_finish(const struct worker *worker) {
  launch_wait(worker);
  team_meet(worker->thread);
}

void launch_begin_capture(const struct worker *worker) {
  const struct client *client = worker->job->client;
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    require(client->capture_begin(rank->stream, CLIENT_CAPTURE_RELAXED));
  }
}

void launch_end_capture(const struct worker *worker) {
  const struct client *client = worker->job->client;
  for (struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    require(client->capture_end(rank->stream, &rank->graph));
  }
  launch_finish(worker);
}

void launch_replay(const struct worker *worker) {
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    require(worker->job->client->graph_launch(rank->graph, rank->stream));
  }
  // A graph's next launch may wait for this one, which needs the other threads' too.
  team_meet_threads();
}

void launch_discard_graphs(const struct worker *worker) {
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    require(worker->job->client->graph_destroy(rank->graph));
  }
  team_meet(worker->thread);
}

void launch_record_events(const struct worker *worker, bool is_start) {
  for (const struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    require(worker->job->client->event_record(is_start ? rank->start : rank->end, rank->stream));
  }
}

double rank_seconds(const struct job *job, const struct rank *rank) {
  double seconds;
  rank_select(job, rank);
  require(job->client->event_elapsed(rank->start, rank->end, &seconds));
  return seconds;
}
