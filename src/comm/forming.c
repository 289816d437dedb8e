// Each rank opens its own engines, so that their helper threads start from its CPUs. For all else,
// the lowest rank of each process works for its siblings.
#include "comm/forming.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "comm/gin.h"
#include "core/error.h"
#include "core/log.h"
#include "core/thread.h"

struct outcome {
  ncclResult_t result;
  int32_t lacks_queues;
  char cause[ERROR_TEXT_BYTES];
};

struct forming {
  const struct init *init;
  struct bootstrap *bootstrap;
  struct seat *seat;
  int rank_count;
  struct shape shape;
  struct gin_verdict gin;
  enum queue_wish wish;
  struct rank_record records[MAX_RANKS];
  struct partition partitions[MAX_RANKS];
  struct outcome outcomes[MAX_RANKS];
};

static ncclResult_t all_gather(const struct forming *forming, const void *own, size_t bytes,
                               void *all) {
  if (forming->bootstrap) return bootstrap_all_gather(forming->bootstrap, own, bytes, all);
  memcpy(all, own, bytes);
  return ncclSuccess;
}

// Siblings are ordered by their sockets already, but ThreadSanitizer cannot see that.
static void pass_a_lock(void) {
  process_lock();
  process_unlock();
}

static ncclResult_t check_outcomes(const struct forming *forming) {
  for (int rank = 0; rank < forming->rank_count; rank++) {
    const struct outcome *outcome = &forming->outcomes[rank];
    if (outcome->result == ncclSuccess) continue;
    return FAIL(is_error(outcome->result) ? outcome->result : ncclRemoteError,
                "init failed on rank %d: %.*s", rank, ERROR_TEXT_BYTES, outcome->cause);
  }
  return ncclSuccess;
}

// Gives every rank the first failure among them.
static ncclResult_t agree(struct forming *forming, struct outcome own) {
  if (own.result != ncclSuccess)
    snprintf(own.cause, sizeof own.cause, "%s", error_text_of_thread());
  pass_a_lock();
  const ncclResult_t gathered = all_gather(forming, &own, sizeof own, forming->outcomes);
  pass_a_lock();
  TRY(gathered);
  const ncclResult_t result = own.result != ncclSuccess ? own.result : check_outcomes(forming);
  // The deeper cause may be the death of a rank that had sent its outcome.
  if (result != ncclSuccess) TRY(all_gather(forming, &own, 0, forming->outcomes));
  return result;
}

static ncclResult_t if_leader(const struct forming *forming,
                              ncclResult_t (*work)(const struct forming *, struct crew *)) {
  struct crew *crew = forming->seat->crew;
  for (int rank = 0; rank < forming->seat->rank; rank++) {
    if (crew->seats[rank]) return ncclSuccess;
  }
  pthread_mutex_lock(&crew->mutex);
  const ncclResult_t result = work(forming, crew);
  pthread_mutex_unlock(&crew->mutex);
  return result;
}

static ncclResult_t equip_crew(const struct forming *forming, struct crew *crew) {
  struct mapped_transport *transport = &crew->transport;
  const int leader = forming->seat->rank;
  crew->shape = forming->shape;
  crew->gin_refusal = forming->gin.open ? NULL : forming->gin.reason;
  plan_scratch(&crew->shape, &crew->scratch);
  admission_describe_site(forming->records, forming->rank_count, leader, &crew->scratch,
                          &transport->site);
  transport->site.device = forming->seat->device;
  transport->is_idle = crew_is_idle;
  transport->idle_context = crew;
  for (int rank = leader; rank < forming->rank_count; rank++) {
    struct seat *seat = crew->seats[rank];
    if (!seat) continue;
    transport->site.ranks[rank].device = seat->device;
    seat->foreign_sharers = admission_foreign_sharers(forming->records, forming->rank_count, rank);
    for (int other = leader; other < rank && !crew->shape.on_cpu; other++) {
      if (transport->site.ranks[other].device != seat->device) continue;
      crew->shares_a_gpu = true;
      __atomic_store_n(&seat->device->has_siblings, true, __ATOMIC_RELAXED);
    }
  }
  return mapped_offer(transport);
}

static ncclResult_t look_out_while_mapping(void *context) {
  const struct forming *forming = context;
  return bootstrap_look_out(forming->bootstrap, forming->seat->crew->transport.awaited_rank);
}

static ncclResult_t connect_crew(const struct forming *forming, struct crew *crew) {
  crew->shape.engines = forming->shape.engines;
  TRY(mapped_connect(&crew->transport, (struct lookout){look_out_while_mapping, (void *)forming}));
  if (!crew->transport.has_heaps) return ncclSuccess;
  for (int rank = 0; rank < forming->rank_count; rank++) {
    if (!crew->seats[rank]) continue;
    TRY(engines_publish(&crew->seats[rank]->engines, crew->transport.heaps.of_rank,
                        crew->scratch.port, crew->scratch.signals));
  }
  return ncclSuccess;
}

static bool insists_on_queues(const struct forming *forming) {
  const int type = forming->records[0].gin_type;
  return forming->shape.algorithm == ALGO_ENGINES || (forming->gin.open && type != GIN_AUTOMATIC);
}

// A partition has few SDMA queues, so none are taken without a use.
static enum queue_wish wish_for_queues(const struct forming *forming) {
  const struct shape *shape = &forming->shape;
  if (forming->rank_count == 1) return WISH_NO_QUEUES;
  if (forming->gin.open && forming->records[0].gin_type == GIN_PROXY) return WISH_HELPER;
  const bool have_use = insists_on_queues(forming) || !shape->one_package ||
                        (forming->gin.open && !shape->one_memory);
  return forming->records[0].backend == BACKEND_HIP && have_use ? WISH_SDMA : WISH_NO_QUEUES;
}

static struct outcome connect_engines(const struct forming *forming) {
  struct seat *seat = forming->seat;
  const struct engines_request request = {&forming->init->comm->config,
                                          seat->device,
                                          &seat->crew->transport.board,
                                          forming->partitions,
                                          forming->rank_count,
                                          seat->rank,
                                          forming->wish};
  struct outcome outcome = {0};
  struct text reason = TEXT_IN(outcome.cause);
  outcome.lacks_queues = !engines_connect(&seat->engines, &request, &reason);
  return outcome;
}

static bool all_have_queues(const struct forming *forming) {
  int rank = 0;
  while (rank < forming->rank_count && !forming->outcomes[rank].lacks_queues) rank++;
  if (rank == forming->rank_count) return forming->wish != WISH_NO_QUEUES;
  char line[2 * ERROR_TEXT_BYTES];
  snprintf(line, sizeof line,
           "all ranks fall back to mapped memory, as rank %d has no SDMA queues: %.*s", rank,
           ERROR_TEXT_BYTES, forming->outcomes[rank].cause);
  if (insists_on_queues(forming) && rank == forming->seat->rank) {
    WARN("%s", line);
  } else {
    INFO(SUBSYS_INIT, "%s", line);
  }
  return false;
}

// On CUDA a helper's copies can end up behind the kernels that wait for them, so the host's
// calls keep theirs in the stream.
static void settle_engines(struct forming *forming) {
  const int backend = forming->records[0].backend;
  const bool have_queues = all_have_queues(forming);
  if (!have_queues && forming->wish != WISH_NO_QUEUES) engines_drop_queues(&forming->seat->engines);
  if (have_queues && backend != BACKEND_CUDA) {
    forming->shape.engines = ENGINES_QUEUED;
  } else {
    forming->shape.engines = backend == BACKEND_HIP ? ENGINES_UNUSED : ENGINES_IN_STREAM;
  }
}

static ncclResult_t decide(struct forming *forming) {
  const struct rank_record *own = &forming->init->record;
  TRY(all_gather(forming, own, sizeof *own, forming->records));
  crew_stop_forming(forming->seat->crew);
  TRY(admission_decide(forming->records, forming->rank_count, &forming->shape));
  TRY(gin_decide(forming->records, forming->rank_count, &forming->gin));
  for (int rank = 0; rank < forming->rank_count; rank++)
    forming->partitions[rank] = forming->records[rank].partition;
  forming->wish = wish_for_queues(forming);
  forming->init->comm->family.secret = forming->records[0].family_secret;
  forming->init->comm->hash = forming->records[0].courier.name;
  return ncclSuccess;
}

// A rank that is aborted at the last moment fails alone, and the others' calls must learn of it.
static ncclResult_t connect_all(struct forming *forming) {
  const ncclResult_t result =
      agree(forming, (struct outcome){.result = if_leader(forming, connect_crew)});
  if (result == ncclSuccess) return result;
  struct crew *crew = forming->seat->crew;
  pthread_mutex_lock(&crew->mutex);
  if (crew->transport.board.on_host)
    board_mark_departure(&crew->transport.board, forming->seat->rank, RANK_ABORTED);
  pthread_mutex_unlock(&crew->mutex);
  return result;
}

static ncclResult_t form(struct forming *forming) {
  TRY(decide(forming));
  struct outcome equipped = connect_engines(forming);
  equipped.result = if_leader(forming, equip_crew);
  TRY(agree(forming, equipped));
  settle_engines(forming);
  if (forming->wish != WISH_NO_QUEUES)
    TRY(agree(forming, (struct outcome){.result = engines_start(&forming->seat->engines)}));
  TRY(connect_all(forming));
  board_start_watching(&forming->seat->crew->transport.board);
  INFO(SUBSYS_INIT, "GIN is %s: %s", forming->gin.open ? "enabled" : "disabled",
       forming->gin.reason);
  return ncclSuccess;
}

ncclResult_t form_communicator(const struct init *init) {
  struct forming *forming = calloc(1, sizeof *forming);
  if (!forming) return FAIL_NO_MEMORY();
  forming->init = init;
  forming->bootstrap = init->bootstrap;
  forming->seat = init->comm->seat;
  forming->rank_count = init->comm->rank_count;
  const ncclResult_t result = form(forming);
  free(forming);
  return result;
}
