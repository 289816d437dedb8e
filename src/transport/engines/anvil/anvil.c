// A rank takes one queue on each engine that its peers need. An engine does one copy at a time, so
// more would add no bandwidth, and its slots must serve every process and communicator.
#include "transport/engines/anvil/anvil.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/fork.h"
#include "core/log.h"
#include "topology/agents.h"
#include "transport/engines/anvil/routes.h"
#include "transport/engines/anvil/thunk.h"

enum { MAX_ENGINES = 32 };

struct anvil_holdings {
  const struct thunk *thunk;
  struct thunk_queue queues[ANVIL_MAX_QUEUES];
};

struct connection {
  const struct anvil_request *request;
  const struct agent *agent;
  struct anvil *anvil;
  struct engine_choice choices[MAX_RANKS];
  bool tried[MAX_ENGINES];
  int engines_held;
  const char *refusal;
};

// Otherwise one rank's trial of a slot could make another think that the engine is full.
static pthread_mutex_t slots_mutex = PTHREAD_MUTEX_INITIALIZER;

IN_FORKED_CHILD(unlock_slots) {
  pthread_mutex_init(&slots_mutex, NULL);
}

static int engine_count(const struct agent *agent) {
  const int count = agent->host_engines + agent->xgmi_engines;
  return count < MAX_ENGINES ? count : MAX_ENGINES;
}

static void choose_engines(struct connection *connection) {
  const struct anvil_request *request = connection->request;
  const struct agent *agent = connection->agent;
  struct kfd_links links;
  kfd_read_links(&agent->kfd, &links);
  for (int peer = 0; peer < request->rank_count; peer++) {
    const struct partition *to = &request->partitions[peer];
    const struct engine_question question = {
        .from = &request->partitions[request->rank],
        .to = to,
        .host_engines = agent->host_engines,
        .xgmi_engines = engine_count(agent) - agent->host_engines,
        .preferred_mask = agent_preferred_engines(agent, &links, to->gpu_id)};
    connection->choices[peer] = route_choose_engine(&question);
  }
}

static bool add_queue(struct connection *connection, int engine, bool *misrouted) {
  struct anvil *anvil = connection->anvil;
  const struct agent *agent = connection->agent;
  if (anvil->queue_count == ANVIL_MAX_QUEUES) return false;
  struct thunk_queue *made = &anvil->holdings->queues[anvil->queue_count];
  const char *refusal = anvil->holdings->thunk->create_queue(agent->gpu_id, engine,
                                                             connection->request->ring_bytes, made);
  if (refusal) {
    connection->refusal = refusal;
    return false;
  }
  *misrouted = connection->request->doorbell_rule && agent_is_mi300_family(agent) &&
               route_misses_doorbell((uintptr_t)made->doorbell);
  anvil->queues[anvil->queue_count++] =
      (struct anvil_queue){.ring = made->ring,
                           .read_pointer = made->read_pointer,
                           .write_pointer = made->write_pointer,
                           .doorbell = made->doorbell,
                           .engine = engine,
                           .only_host_can_ring = *misrouted || !made->doorbell_is_on_gpu};
  return true;
}

static void drop_last_queue(struct anvil *anvil) {
  anvil->holdings->thunk->destroy_queue(&anvil->holdings->queues[--anvil->queue_count]);
  anvil->queues[anvil->queue_count] = (struct anvil_queue){0};
}

// The driver gives the lowest free slot, so a misrouted queue stays open while the next is made.
// It does not tell how many are free. So one more is taken, and the last is left for ROCr's copies.
static void take_engine(struct connection *connection, int engine) {
  if (connection->tried[engine]) return;
  connection->tried[engine] = true;
  struct anvil *anvil = connection->anvil;
  const int count_before = anvil->queue_count;
  bool misrouted = true;
  bool added = true;
  while (added && misrouted) added = add_queue(connection, engine, &misrouted);
  if (added) add_queue(connection, engine, &misrouted);
  if (anvil->queue_count > count_before) drop_last_queue(anvil);
  if (anvil->queue_count > count_before) connection->engines_held++;
}

// The ranks of a partition divide half of its slots.
static int fair_engine_count(const struct connection *connection) {
  const struct anvil_request *request = connection->request;
  int sharers = 1;
  for (int peer = 0; peer < request->rank_count; peer++) {
    sharers += peer != request->rank && partitions_share_device(&request->partitions[request->rank],
                                                                &request->partitions[peer]);
  }
  const int slots = engine_count(connection->agent) * connection->agent->kfd.slots_per_engine;
  return slots / 2 > sharers ? slots / 2 / sharers : 1;
}

static void take_engines(struct connection *connection) {
  const struct anvil_request *request = connection->request;
  const int most = fair_engine_count(connection);
  pthread_mutex_lock(&slots_mutex);
  for (int step = 1; step < request->rank_count && connection->engines_held < most; step++) {
    const int peer = (request->rank + step) % request->rank_count;
    take_engine(connection, connection->choices[peer].engine);
  }
  for (int engine = engine_count(connection->agent) - 1; engine >= 0; engine--) {
    if (connection->engines_held == 0) take_engine(connection, engine);
  }
  pthread_mutex_unlock(&slots_mutex);
}

static void log_routes(const struct connection *connection) {
  static const char *const sources[] = {[ENGINE_PREFERRED] = "preferred by HSA",
                                        [ENGINE_FROM_MAP] = "from the package map",
                                        [ENGINE_FOLDED] = "from the partition fold"};
  const struct anvil_request *request = connection->request;
  for (int peer = 0; peer < request->rank_count; peer++) {
    if (peer == request->rank) continue;
    const struct engine_choice choice = connection->choices[peer];
    const int index = connection->anvil->queue_of_peer[peer];
    const struct anvil_queue *queue = &connection->anvil->queues[index];
    INFO(SUBSYS_INIT, "Anvil: rank %d to rank %d on SDMA engine %d (%s), queue %d, rung by %s",
         request->rank, peer, queue->engine,
         queue->engine == choice.engine ? sources[choice.source] : "no slot on the best one", index,
         queue->only_host_can_ring ? "the host" : "kernels");
  }
}

bool anvil_connect(const struct anvil_request *request, struct anvil *anvil, struct text *reason) {
  *anvil = (struct anvil){0};
  const char *bus_id = request->partitions[request->rank].bus_id;
  struct connection connection = {.request = request, .agent = agent_at(bus_id), .anvil = anvil};
  if (!connection.agent || engine_count(connection.agent) == 0) {
    text_append(reason, "HSA shows no SDMA engine on GPU %s", bus_id);
    return false;
  }
  const struct thunk *thunk = thunk_load(reason);
  if (!thunk) return false;
  anvil->holdings = calloc(1, sizeof *anvil->holdings);
  if (!anvil->holdings) {
    text_append(reason, "out of host memory");
    return false;
  }
  anvil->holdings->thunk = thunk;
  if (request->rank_count > 1) {
    choose_engines(&connection);
    take_engines(&connection);
    if (anvil->queue_count == 0) {
      text_append(reason, "no SDMA queue on GPU %s: %s", bus_id, connection.refusal);
      anvil_close(anvil);
      return false;
    }
  }
  route_share_queues(connection.choices, request->rank_count, request->rank, anvil);
  log_routes(&connection);
  return true;
}

void anvil_close(struct anvil *anvil) {
  while (anvil->queue_count > 0) drop_last_queue(anvil);
  free(anvil->holdings);
  *anvil = (struct anvil){0};
}
