#include "comm/init.h"

#include <stdio.h>
#include <stdlib.h>

#include "comm/bootstrap/bootstrap.h"
#include "comm/options.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/log.h"

struct outcome {
  ncclResult_t result;
  char cause[ERROR_TEXT_BYTES];
};

static ncclResult_t take_seat(struct init *init) {
  const struct init_request *request = &init->request;
  const struct config *config = &init->config;
  struct seat_options options;
  struct device *device = NULL;
  uint64_t green_context = 0;
  TRY(options_resolve(request->config, config, request->rank, &options));
  TRY(device_open(config, request->ordinal, &device, &green_context));
  log_set_device(device->ordinal);
  TRY(comm_create(request->rank, request->rank_count, &init->comm));
  init->comm->ordinal = device->ordinal;
  init->comm->registers_buffers = config->local_register;
  TRY(crew_join(request->rank_count > 1 ? &request->id : NULL, request->rank, device, &options,
                &init->comm->seat));

  const struct courier_address *courier = &init->comm->seat->crew->address;
  init->record = (struct rank_record){.build = hash_text(PARTCCL_VERSION),
                                      .courier = *courier,
                                      .context = device->context_id,
                                      .scheduler = device->scheduler,
                                      .cache_bytes = device->cache_bytes,
                                      .first_epoch = config->test_first_epoch,
                                      .backend = device->backend->kind,
                                      .algorithm = config->algorithm,
                                      .protocols = config->protocols,
                                      .admits_sharing = config->multi_rank_gpu};
  partition_identify(config, device, courier->name, green_context, &init->record.partition);
  return ncclSuccess;
}

ncclResult_t init_prepare(const struct init_request *request, struct init **prepared) {
  struct init *init = calloc(1, sizeof *init);
  if (!init) return FAIL_NO_MEMORY();
  init->request = *request;
  config_load(&init->config);
  log_banner();
  const ncclResult_t result = take_seat(init);
  *request->handle = init->comm;
  if (result != ncclSuccess) {
    init_cancel(init, result);
    init_end(init);
    return result;
  }
  *prepared = init;
  return ncclSuccess;
}

static ncclResult_t join(const struct init *init, struct bootstrap **bootstrap) {
  const struct init_request *request = &init->request;
  if (request->rank_count > 1) {
    return bootstrap_join(&init->config, &request->id, request->rank, request->rank_count,
                          bootstrap);
  }
  // PyTorch makes one-rank communicators from ids that it never filled in.
  bootstrap_discard(&request->id);
  return ncclSuccess;
}

void init_cancel(struct init *init, ncclResult_t reason) {
  struct bootstrap *bootstrap = NULL;
  join(init, &bootstrap);
  bootstrap_leave(bootstrap);
  init->result = reason;
}

// Gives every rank the first failure among them.
static ncclResult_t agree(struct bootstrap *bootstrap, int rank_count, ncclResult_t own_result) {
  if (!bootstrap) return own_result;
  struct outcome own = {own_result, ""};
  if (own_result != ncclSuccess)
    snprintf(own.cause, sizeof own.cause, "%s", error_text_of_thread());
  struct outcome *outcomes = malloc(rank_count * sizeof *outcomes);
  if (!outcomes) return FAIL_NO_MEMORY();
  ncclResult_t result = bootstrap_all_gather(bootstrap, &own, sizeof own, outcomes);
  if (own_result != ncclSuccess) result = own_result;
  for (int rank = 0; rank < rank_count && result == ncclSuccess; rank++) {
    if (outcomes[rank].result == ncclSuccess) continue;
    result = FAIL(outcomes[rank].result, "init failed on rank %d: %.*s", rank, ERROR_TEXT_BYTES,
                  outcomes[rank].cause);
  }
  free(outcomes);
  return result;
}

static ncclResult_t equip_crew(struct crew *crew, const struct rank_record *records,
                               const struct shape *shape, int leader) {
  struct mapped_transport *transport = &crew->transport;
  crew->shape = *shape;
  plan_scratch(shape, &crew->scratch);
  admission_describe_site(records, shape->rank_count, leader, &crew->scratch, &transport->site);
  transport->site.device = crew->seats[leader]->device;
  transport->is_idle = crew_is_idle;
  transport->idle_context = crew;
  for (int rank = leader; rank < shape->rank_count; rank++) {
    struct seat *seat = crew->seats[rank];
    if (!seat) continue;
    transport->site.ranks[rank].device = seat->device;
    seat->foreign_sharers = admission_foreign_sharers(records, shape->rank_count, rank);
    for (int other = leader; other < rank && !shape->on_cpu; other++) {
      crew->shares_a_gpu |= transport->site.ranks[other].device == seat->device;
    }
  }
  return mapped_offer(transport);
}

// The lowest rank of each process works for all its siblings.
static ncclResult_t form(const struct init *init, struct bootstrap *bootstrap,
                         struct rank_record *records) {
  const struct ncclComm *comm = init->comm;
  struct crew *crew = comm->seat->crew;
  records[0] = init->record;
  if (bootstrap) TRY(bootstrap_all_gather(bootstrap, &init->record, sizeof init->record, records));
  crew_stop_forming(crew);
  struct shape shape;
  TRY(admission_decide(records, comm->rank_count, &shape));

  int leader = 0;
  while (!crew->seats[leader]) leader++;
  for (int phase = 0; phase < 2; phase++) {
    ncclResult_t result = ncclSuccess;
    if (leader == comm->rank) {
      pthread_mutex_lock(&crew->mutex);
      result =
          phase == 0 ? equip_crew(crew, records, &shape, leader) : mapped_connect(&crew->transport);
      pthread_mutex_unlock(&crew->mutex);
    }
    TRY(agree(bootstrap, comm->rank_count, result));
  }
  pthread_mutex_lock(&crew->mutex);
  board_start_watching(&crew->transport.board);
  pthread_mutex_unlock(&crew->mutex);
  return ncclSuccess;
}

static void log_completion(const struct init *init) {
  const struct ncclComm *comm = init->comm;
  const struct crew *crew = comm->seat->crew;
  char place[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(place);
  if (!crew->shape.on_cpu) {
    text_append(&text, ", ");
    partition_describe(&init->record.partition, &text);
  }
  if (crew->shape.takes_turns) {
    text_append(&text, "; processes take turns on the GPU, which MPS would make far faster");
  }
  INFO(SUBSYS_INIT, "comm %p rank %d nranks %d - Init COMPLETE: %d processes, %s back end%s",
       (const void *)comm, comm->rank, comm->rank_count, crew->transport.site.process_count,
       backend_name(init->record.backend), place);
}

static ncclResult_t run(const struct init *init) {
  struct bootstrap *bootstrap = NULL;
  TRY(join(init, &bootstrap));
  struct rank_record *records = malloc(init->request.rank_count * sizeof *records);
  const ncclResult_t result = records ? form(init, bootstrap, records) : FAIL_NO_MEMORY();
  free(records);
  bootstrap_leave(bootstrap);
  return result;
}

void init_run(struct init *init) {
  log_set_device(init->comm->ordinal);
  init->result = run(init);
  init->comm->ready = init->result == ncclSuccess;
  if (init->result == ncclSuccess) log_completion(init);
}

ncclResult_t init_end(struct init *init) {
  const ncclResult_t result = init->result;
  // If the handle has been moved elsewhere since, it stays valid for the caller to destroy.
  if (result != ncclSuccess && init->comm && *init->request.handle == init->comm) {
    *init->request.handle = NULL;
    comm_free(init->comm);
  }
  free(init);
  return result;
}
