#include "job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fatal.h"

void rank_select(const struct job *job, const struct rank *rank) {
  require(rank->partition ? job->client->partition_select(rank->partition)
                          : job->client->device_select(rank->device));
}

static const struct client *open_client(const struct job *job) {
  if (job->options->mpi) setenv("PARTCCL_BACKEND", "cpu", 1);
  // Ranks whose streams share one of CUDA's default 8 queues would wait behind each other forever.
  if (job->local_rank_count > 1) setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  const struct client *client = client_open();
  if (!client) fatal(EXIT_FAILED, "%s", client_error());
  if (job->options->green && !client->partitions_create) {
    fatal(EXIT_USAGE, "--green: the %s back end has no green contexts", client->name);
  }
  if (job->options->graph_launches && !client->capture_begin) {
    fatal(EXIT_USAGE, "-G and --graph-max-bytes: the %s back end has no graphs", client->name);
  }
  if (job->options->empty_launch && !client->launch_empty_kernel) {
    fatal(EXIT_USAGE, "--empty-launch: the %s back end has no such kernel", client->name);
  }
  return client;
}

static void assign_devices(struct job *job) {
  const struct options *options = job->options;
  int device_count;
  require(job->client->device_count(&device_count));
  if (options->null_stream && options->threads > 1 && job->client->kind != CLIENT_CPU &&
      !options->green && job->local_rank_count > device_count) {
    fatal(EXIT_USAGE, "-y 1: threads that share a device's NULL stream would deadlock");
  }
  const int on_host = job->position.process_on_host;
  for (int i = 0; i < job->local_rank_count; i++) {
    const int turn = options->green ? on_host : (on_host * job->local_rank_count) + i;
    job->local_ranks[i].index = (job->position.process * job->local_rank_count) + i;
    job->local_ranks[i].device = turn % device_count;
  }
}

// Returns the compute units of each partition.
static int assign_partitions(struct job *job) {
  const int count = job->local_rank_count;
  struct client_partition **partitions =
      (struct client_partition **)allocate_array((size_t)count, sizeof *partitions);
  int compute_units;
  require(job->client->partitions_create(job->local_ranks->device, count, CLIENT_SPLIT_DISJOINT,
                                         partitions, &compute_units));
  for (int i = 0; i < count; i++) job->local_ranks[i].partition = partitions[i];
  free((void *)partitions);
  return compute_units;
}

static void create_stream_and_events(const struct job *job, struct rank *rank) {
  const struct client *client = job->client;
  rank_select(job, rank);
  if (!job->options->null_stream) {
    require(rank->partition ? client->partition_stream_create(rank->partition, &rank->stream)
                            : client->stream_create(&rank->stream));
  }
  require(client->event_create(&rank->start) && client->event_create(&rank->end));
}

static void exchange_places(struct job *job, int partition_units) {
  job->places = allocate_array((size_t)job->rank_count, sizeof *job->places);
  for (int i = 0; i < job->local_rank_count; i++) {
    const struct rank *rank = &job->local_ranks[i];
    struct rank_place *place = &job->places[rank->index];
    gethostname(place->host, sizeof place->host - 1);
    place->pid = getpid();
    place->device = rank->device;
    require(job->client->device_describe(rank->device, &place->info));
    if (rank->partition) place->info.compute_units = partition_units;
  }
  team_exchange(job->places, (size_t)job->local_rank_count * sizeof *job->places);
}

struct job job_create(const struct options *options) {
  struct job job = {.options = options,
                    .position = team_start(options->threads),
                    .local_rank_count = options->threads * options->ranks_per_thread};
  if (options->mpi && !job.position.has_mpi) fatal(EXIT_USAGE, "--mpi needs mpirun");
  job.rank_count = job.position.process_count * job.local_rank_count;
  job.local_ranks = allocate_array((size_t)job.local_rank_count, sizeof *job.local_ranks);
  job.client = open_client(&job);
  assign_devices(&job);
  const int partition_units = options->green ? assign_partitions(&job) : 0;
  // Streams that are made one after another get different hardware queues.
  for (int i = 0; i < job.local_rank_count; i++)
    create_stream_and_events(&job, &job.local_ranks[i]);
  require(job.client->device_select(job.local_ranks->device));
  exchange_places(&job, partition_units);
  if (!options->mpi) {
    if (job.position.process == 0) NCCL(ncclGetUniqueId, &job.id);
    team_broadcast(&job.id, sizeof job.id);
  }
  return job;
}

void job_destroy(struct job *job) {
  const struct client *client = job->client;
  for (int i = 0; i < job->local_rank_count; i++) {
    const struct rank *rank = &job->local_ranks[i];
    rank_select(job, rank);
    require(client->event_destroy(rank->start) && client->event_destroy(rank->end));
    if (rank->stream) require(client->stream_destroy(rank->stream));
    require(client->device_select(rank->device));
    if (rank->partition) require(client->partition_destroy(rank->partition));
  }
  free(job->local_ranks);
  free(job->places);
  team_finish();
}

int job_ranks_on_first_device(const struct job *job) {
  int count = 0;
  for (const struct rank_place *place = job->places; place < job->places + job->rank_count;
       place++) {
    count += strcmp(place->host, job->places->host) == 0 &&
             strcmp(place->info.bus_id, job->places->info.bus_id) == 0;
  }
  return count;
}

struct worker job_worker(const struct job *job, int thread) {
  const ptrdiff_t count = job->options->ranks_per_thread;
  struct rank *first = job->local_ranks + (thread * count);
  return (struct worker){.job = job, .thread = thread, .first = first, .end = first + count};
}

bool worker_is_leader(const struct worker *worker) {
  return worker->first->index == 0;
}

static void create_comms(const struct job *job, struct rank *first, int count) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  if (job->options->cta_policy != OPTION_UNSET) config.CTAPolicy = job->options->cta_policy;
  if (count > 1) NCCL(ncclGroupStart);
  for (struct rank *rank = first; rank < first + count; rank++) {
    rank_select(job, rank);
    NCCL(ncclCommInitRankConfig, &rank->comm, job->rank_count, job->id, rank->index, &config);
  }
  if (count > 1) NCCL(ncclGroupEnd);
  // A green context may be current in only one thread.
  rank_select(job, first);
}

void worker_create_comms(const struct worker *worker) {
  const struct job *job = worker->job;
  if (job->options->mpi) return;
  if (job->options->parallel_init) {
    create_comms(job, worker->first, job->options->ranks_per_thread);
  } else if (worker->thread == 0) {
    create_comms(job, job->local_ranks, job->local_rank_count);
  }
  team_meet_threads();
}

void worker_destroy_comms(const struct worker *worker) {
  for (struct rank *rank = worker->first; rank < worker->end; rank++) {
    rank_select(worker->job, rank);
    if (rank->comm) NCCL(ncclCommDestroy, rank->comm);
  }
}
