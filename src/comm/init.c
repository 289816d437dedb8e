#include "comm/init.h"

#include <stdlib.h>

#include "comm/forming.h"
#include "comm/options.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/log.h"
#include "topology/tenants.h"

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
  // A lone rank's kernels wait for nobody, and so hold nobody up.
  if (request->rank_count > 1) TRY(tenants_enter(device));
  init->comm->is_tenant = request->rank_count > 1;

  const struct courier_address *courier = &init->comm->seat->crew->address;
  init->record = (struct rank_record){.build = hash_text(PARTCCL_VERSION),
                                      .courier = *courier,
                                      .context = device->context_id,
                                      .scheduler = device->scheduler,
                                      .cache_bytes = device->cache_bytes,
                                      .first_epoch = config->test_first_epoch,
                                      .backend = device->backend->kind,
                                      .algorithm = options.algorithm,
                                      .protocols = config->protocols,
                                      .admits_sharing = config->multi_rank_gpu,
                                      .gin_type = config->gin_type,
                                      .gin_on_partitions = config->gin_on_partitions};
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
  const ncclResult_t result = form_communicator(init, bootstrap);
  bootstrap_leave(bootstrap);
  if (init->comm->is_tenant) tenants_recount(init->comm->seat->device);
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
