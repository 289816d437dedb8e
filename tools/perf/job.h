// The ranks of this process, where they run, and the threads that drive them.
#ifndef PARTCCL_TOOLS_PERF_JOB_H
#define PARTCCL_TOOLS_PERF_JOB_H

#include "client.h"
#include "nccl.h"
#include "options.h"
#include "team.h"

struct rank_buffer {
  struct client_buffer memory;
  void *registration;
  ncclWindow_t window;
};

struct rank {
  int index;  // in the communicator
  int device;
  struct client_partition *partition;  // NULL on a whole device
  client_stream stream;
  struct client_event *start;
  struct client_event *end;
  struct client_graph *graph;
  ncclComm_t comm;
  ncclRedOp_t op;
  struct rank_buffer send;
  struct rank_buffer receive;
  struct rank_buffer bias;  // only if an operation takes one
};

struct rank_place {
  char host[64];
  int pid;
  int device;
  struct client_device_info info;  // with the compute units of the rank's partition
};

struct job {
  const struct options *options;
  const struct client *client;
  struct team_position position;
  int rank_count;
  struct rank_place *places;  // of every rank
  int local_rank_count;
  struct rank *local_ranks;
  ncclUniqueId id;
};

// One thread and its ranks.
struct worker {
  const struct job *job;
  int thread;
  struct rank *first;
  struct rank *end;
};

// For the main thread of every process. Makes contexts and streams, but no communicator.
struct job job_create(const struct options *options);
void job_destroy(struct job *job);

// The number of ranks on rank 0's device.
int job_ranks_on_first_device(const struct job *job);

struct worker job_worker(const struct job *job, int thread);
bool worker_is_leader(const struct worker *worker);

// Makes the rank's device or partition current. NCCL's calls may undo that.
void rank_select(const struct job *job, const struct rank *rank);

// For every worker.
void worker_create_comms(const struct worker *worker);
void worker_destroy_comms(const struct worker *worker);

#endif
