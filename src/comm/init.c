#include "comm/init.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

#include "comm/forming.h"
#include "comm/options.h"
#include "core/error.h"
#include "core/fingerprint.h"
#include "core/log.h"
#include "core/thread.h"
#include "topology/tenants.h"

_Static_assert(BOOTSTRAP_MAX_RANKS - MAX_RANKS >= 0, "the largest communicator can meet");

static ncclResult_t describe_rank(struct init *init) {
  const struct ncclComm *comm = init->comm;
  const struct config *config = &comm->config;
  const struct device *device = comm->seat->device;
  const struct courier_address *courier = &comm->seat->crew->address;
  init->record = (struct rank_record){.build = build_fingerprint(),
                                      .courier = *courier,
                                      .context = device->context_id,
                                      .scheduler = device->scheduler,
                                      .cache_bytes = device->cache_bytes,
                                      .first_epoch = config->test_first_epoch,
                                      .backend = device->backend->kind,
                                      .algorithm = comm->seat->options.algorithm,
                                      .protocols = config->protocols,
                                      .admits_sharing = config->multi_rank_gpu,
                                      .gin_type = config->gin_type,
                                      .gin_on_partitions = config->gin_on_partitions};
  partition_identify(config, device, courier->name, comm->green_context, &init->record.partition);
  if (getentropy(&init->record.family_secret, sizeof init->record.family_secret) == 0)
    return ncclSuccess;
  return FAIL_SYSTEM(errno, "no random numbers");
}

static ncclResult_t take_seat(struct init *init, struct device *device) {
  struct ncclComm *comm = init->comm;
  const struct berth *berth = &init->berth;
  const bool has_peers = berth->rank_count > 1;
  comm->rank = berth->rank;
  comm->rank_count = berth->rank_count;
  struct seat_options options;
  options_resolve(&comm->wishes, &comm->config, comm->rank, &options);
  TRY(crew_join(has_peers ? &berth->id : NULL, comm->rank, device, &options, &comm->seat));
  // A lone rank's kernels wait for nobody, and so hold nobody up.
  if (has_peers) TRY(tenants_enter(device));
  comm->is_tenant = has_peers;
  return describe_rank(init);
}

static ncclResult_t create_comm(struct init *init, const struct config *config,
                                const ncclConfig_t *given) {
  TRY(comm_create(config, &init->comm));
  comm_hold(init->comm);
  TRY(options_read(given, &init->comm->wishes));
  init->comm->blocks = options_block(&init->comm->wishes, config);
  return ncclSuccess;
}

static ncclResult_t create_first_rank(struct init *init, const struct init_request *request,
                                      const struct config *config) {
  TRY(create_comm(init, config, request->config));
  struct device *device = NULL;
  TRY(device_open(config, request->ordinal, &device, &init->comm->green_context));
  log_set_device(device->ordinal);
  init->comm->ordinal = device->ordinal;
  init->blocks = init->comm->blocks || request->always_blocks;
  return take_seat(init, device);
}

static ncclResult_t create_child(struct init *init, const ncclConfig_t *given) {
  const struct ncclComm *parent = init->assembly.parent;
  TRY(create_comm(init, &parent->config, given ? given : &parent->wishes));
  init->comm->ordinal = parent->ordinal;
  init->comm->green_context = parent->green_context;
  if (init->assembly.motion.kind == MOTION_GROW) init->blocks = init->comm->blocks;
  pthread_mutex_lock(&parent->seat->crew->mutex);
  init->units = parent->seat->last_queue.units;
  pthread_mutex_unlock(&parent->seat->crew->mutex);
  return ncclSuccess;
}

static void join(struct init *init, const struct config *config) {
  init->has_joined = true;
  if (init->berth.rank_count > 1) {
    init->result =
        bootstrap_join(config, &init->berth, assembly_roll(&init->assembly), &init->bootstrap);
  } else {
    // PyTorch makes one-rank communicators from ids that it never filled in.
    bootstrap_discard(&init->berth.id);
  }
}

// If the init has failed, so do those of the ranks that expect this one.
static void leave(struct init *init, const struct config *config) {
  const struct ncclComm *parent = init->assembly.parent;
  // It may lack what it takes to reach a root, or to start one.
  if (parent && (init->result == ncclSystemError || init->result == ncclUnhandledCudaError))
    gather_decline(&parent->seat->crew->transport.gather, parent->rank, init->assembly.topic);
  if (!init->has_joined && init->berth.rank_count > 1)
    bootstrap_decline(config, &init->berth, assembly_roll(&init->assembly));
  bootstrap_leave(init->bootstrap, init->result);
  init->bootstrap = NULL;
  if (init->comm) comm_conclude_init(init->comm, init->result);
}

static void cancel(struct init *init, const struct config *config, ncclResult_t reason) {
  init->result = reason;
  if (init->assembly.parent) assembly_call_off(&init->assembly);
  leave(init, config);
}

static ncclResult_t allocate(struct init *draft, const struct config *config, struct init **init) {
  *init = malloc(sizeof **init);
  if (*init) {
    **init = *draft;
    return ncclSuccess;
  }
  cancel(draft, config, FAIL_NO_MEMORY());
  return ncclSystemError;
}

void init_cancel(struct init *init, ncclResult_t reason) {
  cancel(init, init->comm ? &init->comm->config : &init->assembly.parent->config, reason);
}

static ncclResult_t hand_over(struct init *init, const struct config *config, ncclResult_t result,
                              struct init **prepared) {
  if (init->handle) *init->handle = init->comm;
  if (result == ncclSuccess) {
    *prepared = init;
    return ncclSuccess;
  }
  cancel(init, config, result);
  init_end(init);
  return result;
}

ncclResult_t init_prepare(const struct init_request *request, struct init **prepared) {
  struct config config;
  config_load(&config);
  log_banner();
  struct init draft = {.handle = request->handle, .berth = request->berth};
  // First, so that the others learn of a crash in the GPU's runtime too.
  join(&draft, &config);
  struct init *init = NULL;
  TRY(allocate(&draft, &config, &init));
  return hand_over(init, &config, create_first_rank(init, request, &config), prepared);
}

ncclResult_t init_prepare_child(const struct assembly *assembly, ncclResult_t refusal,
                                ncclComm_t *handle, const ncclConfig_t *config,
                                struct init **prepared) {
  struct ncclComm *parent = assembly->parent;
  const struct motion *motion = &assembly->motion;
  struct init draft = {.handle = handle,
                       .assembly = *assembly,
                       .parents_interruptions = parent->interruptions,
                       .blocks = parent->blocks,
                       .caller = pthread_self()};
  // Newcomers must learn of a failure too, and only through this id can they.
  if (motion->has_invitation)
    draft.berth = (struct berth){motion->invitation, parent->rank, motion->grown_rank_count};
  ncclResult_t result = assembly_convene(&draft.assembly);
  struct init *init = NULL;
  TRY(allocate(&draft, &parent->config, &init));
  comm_hold(parent);
  if (refusal != ncclSuccess) result = refusal;
  if (result == ncclSuccess && motion->color != NCCL_SPLIT_NOCOLOR)
    result = create_child(init, config);
  return hand_over(init, &parent->config, result, prepared);
}

static bool parent_was_interrupted(const struct init *init) {
  return init->assembly.parent &&
         init->assembly.parent->interruptions != init->parents_interruptions;
}

static ncclResult_t look_out(void *context) {
  const struct init *init = context;
  if (init->comm && init->comm->interruptions > 0)
    return FAIL(ncclInvalidUsage, "init was stopped by ncclCommAbort");
  if (parent_was_interrupted(init))
    return FAIL(ncclInvalidUsage, "init was stopped, as the parent was aborted or revoked");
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

static ncclResult_t find_childs_seat(struct init *init) {
  TRY(assembly_hold(&init->assembly, (struct lookout){look_out, init}, &init->berth));
  if (!init->comm) return ncclSuccess;
  join(init, &init->comm->config);
  TRY(init->result);
  TRY(take_seat(init, init->assembly.parent->seat->device));
  // This may be a helper thread, on which the parent's green context is not current.
  init->comm->seat->driver = init->caller;
  init->comm->seat->last_queue.units = init->units;
  return ncclSuccess;
}

static ncclResult_t form(struct init *init) {
  if (init->bootstrap) {
    bootstrap_post_lookouts(init->bootstrap,
                            assembly_lookouts(&init->assembly, (struct lookout){look_out, init}));
  }
  TRY(form_communicator(init));
  if (init->comm->is_tenant) tenants_recount(init->comm->seat->device);
  log_completion(init);
  return ncclSuccess;
}

void init_run(struct init *init) {
  const struct ncclComm *parent = init->assembly.parent;
  const struct ncclComm *model = parent ? parent : init->comm;
  log_set_device(model->ordinal);
  if (parent) init->result = find_childs_seat(init);
  if (init->comm && init->result == ncclSuccess) init->result = form(init);
  leave(init, &model->config);
}

static void let_go(struct init *init) {
  if (init->comm) comm_let_go(init->comm);
  if (init->assembly.parent) comm_let_go(init->assembly.parent);
  free(init);
}

ncclResult_t init_end(struct init *init) {
  const ncclResult_t result = init->result;
  struct ncclComm *comm = init->comm;
  // If the handle has been moved elsewhere since, it stays valid for the caller to destroy.
  const bool takes_back = result != ncclSuccess && comm && init->handle && *init->handle == comm;
  if (takes_back) *init->handle = NULL;
  const bool frees = takes_back && comm_claim_end(comm);
  let_go(init);
  if (frees) comm_destroy(comm);
  return result;
}

// Programs poll the parent of a split or a shrink, and the new communicator otherwise.
static struct ncclComm *polled_parent(const struct init *init) {
  return init->assembly.motion.kind == MOTION_GROW ? NULL : init->assembly.parent;
}

static void end_in_background(struct init *init) {
  struct ncclComm *parent = polled_parent(init);
  if (init->comm) comm_end_pending(init->comm, init->result);
  if (parent) comm_end_pending(parent, parent_was_interrupted(init) ? ncclSuccess : init->result);
  let_go(init);
}

static void *run_in_background(void *init) {
  init_run(init);
  end_in_background(init);
  return NULL;
}

ncclResult_t init_start_in_background(struct init *init) {
  if (init->comm) comm_begin_pending(init->comm);
  if (polled_parent(init)) comm_begin_pending(polled_parent(init));
  pthread_t thread;
  const ncclResult_t result = thread_start(&thread, "init", run_in_background, init);
  if (result == ncclSuccess) {
    pthread_detach(thread);
  } else {
    init_cancel(init, result);
    end_in_background(init);
  }
  return result;
}
