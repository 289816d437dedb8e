// A process sends its runs to all others before anyone uses them, so that it may leave at any time
// afterwards. A courier takes parcels in order, so its answer shows that it has mapped earlier
// ones.
#include "transport/stage.h"

#include "core/error.h"
#include "core/log.h"
#include "transport/errand.h"
#include "transport/mapped.h"

static const char purpose[] = "share scratch memory";

static int run_end(const struct site *site, int first) {
  const struct site_rank *ranks = site->ranks;
  int end = first + 1;
  while (end < site->rank_count && ranks[end].process == ranks[first].process &&
         ranks[end].first_on_device == ranks[first].first_on_device) {
    end++;
  }
  return end;
}

#define FOR_EACH_RUN(site, first) \
  for (int(first) = 0; (first) < (site)->rank_count; (first) = run_end(site, first))

static size_t run_bytes(const struct site *site, int first) {
  return (run_end(site, first) - first) * site->stage_bytes;
}

static const struct device *run_device(const struct site *site, int first) {
  return site->ranks[first].device ? site->ranks[first].device : site->device;
}

// With new memory if `ticket` is NULL.
static ncclResult_t map_run(struct mapped_transport *transport, int first,
                            const struct ticket *ticket) {
  const struct site *site = &transport->site;
  const struct device *device = run_device(site, first);
  const struct memory_operations *memory = device->backend->memory;
  char *place = transport->stage.base + (first * site->stage_bytes);
  const size_t bytes = run_bytes(site, first);
  struct mapping run;
  const ncclResult_t result = ticket ? memory->import_segment(device, ticket, place, &run)
                                     : memory->allocate_segment(device, bytes, place, &run);
  if (result != ncclSuccess) {
    return FAIL(result, "cannot %s %zu bytes of scratch memory for rank %d: %s",
                ticket ? "map" : "allocate", bytes, first, error_text_of_thread());
  }
  if (!site_grant(site, device, &run)) {
    memory->release(device, &run);
    return FAIL(ncclInvalidUsage, "not every GPU of this process can reach rank %d's", first);
  }
  if (!ticket) INFO(SUBSYS_ALLOC, "%zu bytes of stage on device %d", bytes, device->ordinal);
  transport->stage.runs[first] = run;
  return ncclSuccess;
}

static ncclResult_t deliver(const struct shared_board *board, int process,
                            const struct parcel *parcel) {
  if (process == board->site->process || process_has_left(board, process)) return ncclSuccess;
  struct errand errand = errand_to(board, process);
  errand_start(&errand, parcel);
  errand_drop(&errand);
  return errand_result(&errand, NULL, purpose);
}

static ncclResult_t announce_run(const struct mapped_transport *transport, int first, int asker) {
  const struct site *site = &transport->site;
  const struct device *device = run_device(site, first);
  struct parcel parcel = PARCEL(.kind = PARCEL_STAGE_RUN, .sender = site->process, .number = first,
                                .era = transport->stage.era);
  if (!device->backend->memory->export_ticket(device, &transport->stage.runs[first],
                                              &parcel.ticket)) {
    return FAIL(ncclSystemError, "cannot get a file descriptor for rank %d's scratch", first);
  }
  ncclResult_t result = ncclSuccess;
  for (int process = 0; process < site->process_count && result == ncclSuccess; process++) {
    if (!transport->stage.is_announced || process == asker) {
      result = deliver(&transport->board, process, &parcel);
    }
  }
  ticket_discard(&parcel.ticket);
  return result;
}

static ncclResult_t provide_own_runs(struct mapped_transport *transport, int asker) {
  const struct site *site = &transport->site;
  FOR_EACH_RUN(site, first) {
    if (!site->ranks[first].device) continue;
    if (!transport->stage.runs[first].base) TRY(map_run(transport, first, NULL));
    transport->stage.is_in_use = true;
    if (site->process_count > 1) TRY(announce_run(transport, first, asker));
  }
  transport->stage.is_announced = true;
  return ncclSuccess;
}

ncclResult_t stage_answer(struct mapped_transport *transport, const struct parcel *question) {
  pthread_mutex_lock(&transport->stage.mutex);
  const ncclResult_t result = question->era == transport->stage.era
                                  ? provide_own_runs(transport, question->sender)
                                  : FAIL(ncclInvalidUsage, "the communicator has been suspended");
  pthread_mutex_unlock(&transport->stage.mutex);
  return result;
}

void stage_accept(struct mapped_transport *transport, const struct parcel *run) {
  struct stage *stage = &transport->stage;
  pthread_mutex_lock(&stage->mutex);
  FOR_EACH_RUN(&transport->site, first) {
    if ((uint64_t)first != run->number || run->era != stage->era || stage->runs[first].base)
      continue;
    stage->has_dropped_a_run |= map_run(transport, first, &run->ticket) != ncclSuccess;
  }
  pthread_mutex_unlock(&stage->mutex);
}

void stage_note_loss(struct stage *stage) {
  pthread_mutex_lock(&stage->mutex);
  stage->has_dropped_a_run = true;
  pthread_mutex_unlock(&stage->mutex);
}

static struct parcel own_parcel(const struct mapped_transport *transport, enum parcel_kind kind) {
  return PARCEL(.kind = kind, .sender = transport->site.process, .era = transport->stage.era);
}

static struct errand ask(const struct mapped_transport *transport, int process,
                         enum parcel_kind kind, struct lookout lookout) {
  const struct parcel request = own_parcel(transport, kind);
  struct errand question = errand_to(&transport->board, process);
  question.lookout = lookout;
  // The stage is the whole process's.
  question.waiter = site_lowest_rank(&transport->site, transport->site.process);
  question.activity = "allocating scratch memory";
  errand_start(&question, &request);
  return question;
}

static ncclResult_t hear(struct errand question) {
  struct parcel answer;
  errand_await(&question, &answer);
  return errand_result(&question, &answer, purpose);
}

static bool lacks_runs_of(struct mapped_transport *transport, int process) {
  bool lacks = false;
  pthread_mutex_lock(&transport->stage.mutex);
  FOR_EACH_RUN(&transport->site, first) {
    lacks |= transport->site.ranks[first].process == process && !transport->stage.runs[first].base;
  }
  pthread_mutex_unlock(&transport->stage.mutex);
  return lacks;
}

static ncclResult_t await_own_courier(const struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  if (site->process_count == 1) return ncclSuccess;
  return hear(ask(transport, site->process, PARCEL_PING, (struct lookout){0}));
}

static ncclResult_t ask_peers(struct mapped_transport *transport, struct lookout lookout) {
  const struct site *site = &transport->site;
  struct errand questions[MAX_RANKS];
  int count = 0;
  for (int process = 0; process < site->process_count; process++) {
    if (lacks_runs_of(transport, process) && !process_has_left(&transport->board, process)) {
      questions[count++] = ask(transport, process, PARCEL_ASK_FOR_STAGE, lookout);
    }
  }
  ncclResult_t result = ncclSuccess;
  for (int i = 0; i < count; i++) {
    if (result == ncclSuccess) {
      result = hear(questions[i]);
    } else {
      errand_drop(&questions[i]);
    }
  }
  return result;
}

// A kernel may write to a rank's part before it learns that the rank is gone.
static ncclResult_t fill_gaps(struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  FOR_EACH_RUN(site, first) {
    if (transport->stage.runs[first].base) continue;
    if (transport->stage.has_dropped_a_run ||
        !process_has_left(&transport->board, site->ranks[first].process)) {
      return FAIL(ncclSystemError,
                  "cannot map the scratch memory of rank %d. This process may be out of memory or "
                  "file descriptors",
                  first);
    }
    TRY(map_run(transport, first, NULL));
    transport->stage.stand_in_bytes += run_bytes(site, first);
  }
  return ncclSuccess;
}

static ncclResult_t complete(struct mapped_transport *transport, struct lookout lookout) {
  struct stage *stage = &transport->stage;
  if (stage->is_complete) return ncclSuccess;
  const struct parcel question = own_parcel(transport, PARCEL_ASK_FOR_STAGE);
  TRY(stage_answer(transport, &question));
  TRY(ask_peers(transport, lookout));
  TRY(await_own_courier(transport));
  pthread_mutex_lock(&stage->mutex);
  const ncclResult_t result = fill_gaps(transport);
  pthread_mutex_unlock(&stage->mutex);
  stage->is_complete = result == ncclSuccess;
  return result;
}

ncclResult_t stage_require(struct mapped_transport *transport, struct lookout lookout) {
  struct stage *stage = &transport->stage;
  if (stage->is_complete || !stage->base) return ncclSuccess;
  pthread_mutex_lock(&stage->asking);
  const ncclResult_t result = complete(transport, lookout);
  pthread_mutex_unlock(&stage->asking);
  return result;
}

ncclResult_t stage_open(struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  struct stage *stage = &transport->stage;
  pthread_mutex_init(&stage->asking, NULL);
  pthread_mutex_init(&stage->mutex, NULL);
  if (site->stage_bytes == 0) return ncclSuccess;
  TRY(site->device->backend->memory->reserve(site->device, site->rank_count * site->stage_bytes,
                                             &stage->reservation));
  stage->base = stage->reservation.base;
  return ncclSuccess;
}

static void release_runs(struct mapped_transport *transport) {
  FOR_EACH_RUN(&transport->site, first) {
    const struct device *device = run_device(&transport->site, first);
    struct mapping *run = &transport->stage.runs[first];
    if (run->base) device->backend->memory->release(device, run);
    run->base = NULL;
  }
}

void stage_release(struct mapped_transport *transport, uint64_t era) {
  struct stage *stage = &transport->stage;
  pthread_mutex_lock(&stage->asking);
  pthread_mutex_lock(&stage->mutex);
  release_runs(transport);
  stage->era = era;
  stage->stand_in_bytes = 0;
  stage->is_complete = stage->is_announced = stage->has_dropped_a_run = false;
  pthread_mutex_unlock(&stage->mutex);
  pthread_mutex_unlock(&stage->asking);
}

ncclResult_t stage_restore(struct mapped_transport *transport) {
  return transport->stage.is_in_use ? stage_require(transport, (struct lookout){0}) : ncclSuccess;
}

size_t stage_bytes_of(const struct mapped_transport *transport, int rank) {
  const struct site *site = &transport->site;
  const struct stage *stage = &transport->stage;
  const size_t stand_ins =
      rank == site_lowest_rank(site, site->process) ? stage->stand_in_bytes : 0;
  return stage->is_in_use ? site->stage_bytes + stand_ins : 0;
}

void stage_close(struct mapped_transport *transport) {
  if (!transport->stage.base) return;
  release_runs(transport);
  const struct device *device = transport->site.device;
  device->backend->memory->release(device, &transport->stage.reservation);
}
