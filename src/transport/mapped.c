#include "transport/mapped.h"

#include <errno.h>
#include <stdio.h>

#include "core/error.h"
#include "core/fork.h"
#include "core/log.h"
#include "transport/allocations.h"
#include "transport/errand.h"

static ncclResult_t export_for(struct mapped_transport *transport, const struct parcel *request,
                               struct ticket *ticket) {
  const bool exported = request->kind == PARCEL_FETCH_ARENA
                            ? heaps_export(&transport->heaps, request->number, ticket)
                            : gather_export(&transport->gather, ticket);
  if (exported) return ncclSuccess;
  ticket->descriptor = -1;
  return FAIL(ncclSystemError, "cannot get a file descriptor or handle for shared memory");
}

static ncclResult_t fulfil(struct mapped_transport *transport, const struct parcel *request,
                           struct parcel *reply) {
  if (request->lost_descriptor) {
    if (request->kind == PARCEL_STAGE_RUN) stage_note_loss(&transport->stage);
    return FAIL_SYSTEM(EMFILE, "cannot receive a peer's memory");
  }
  switch (request->kind) {
    case PARCEL_FETCH_BOARD:
      if (transport->site.process == 0) reply->ticket = transport->board.ticket;
      break;
    case PARCEL_FETCH_GATHER:
    case PARCEL_FETCH_ARENA:
      return export_for(transport, request, &reply->ticket);
    case PARCEL_OFFER:
      return imports_accept(&transport->imports, &transport->site, request, &reply->number);
    case PARCEL_RETRACT:
      imports_retract(&transport->imports, request);
      break;
    case PARCEL_ASK_FOR_STAGE:
      return stage_answer(transport, request);
    case PARCEL_STAGE_RUN:
      stage_accept(transport, request);
      break;
    default:
      break;
  }
  return ncclSuccess;
}

static void answer(struct mapped_transport *transport, int connection,
                   const struct parcel *request) {
  struct parcel reply = PARCEL(.kind = PARCEL_REPLY);
  if (fulfil(transport, request, &reply) != ncclSuccess)
    snprintf(reply.refusal, sizeof reply.refusal, "%.*s", REFUSAL_BYTES - 1,
             error_text_of_thread());
  if (request->kind != PARCEL_RETRACT && request->kind != PARCEL_STAGE_RUN)
    courier_reply(connection, &reply);
  if (request->kind != PARCEL_FETCH_BOARD) ticket_discard(&reply.ticket);
}

static void serve(void *context) {
  struct mapped_transport *transport = context;
  struct parcel request;
  const int connection = courier_take(&transport->courier, &request);
  if (connection >= 0) {
    answer(transport, connection, &request);
    ticket_discard(&request.ticket);
    descriptor_close(connection);
  } else if (errno == ENOBUFS) {
    WARN("turning peers away, as this process has no descriptor or memory for their requests");
    stage_note_loss(&transport->stage);
  }
  exports_tidy(&transport->exports);
  imports_tidy(&transport->imports, transport->is_idle, transport->idle_context);
}

static bool defers_heaps(const struct site *site) {
  return site->rank_count == 1;
}

ncclResult_t mapped_offer(struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  transport->board.site = site;
  exports_open(&transport->exports, &transport->board);
  transport->windows =
      (struct windows){PTHREAD_MUTEX_INITIALIZER, NULL, &transport->exports, &transport->imports};
  if (site->process == 0) {
    TRY(board_open(&transport->board, site, NULL));
    TRY(gather_open(&transport->gather, &transport->board, NULL));
  }
  if (!defers_heaps(site)) TRY(heaps_allocate(&transport->heaps, site));
  TRY(stage_open(transport));
  if (site->process_count == 1) return ncclSuccess;

  if (!courier_open(&transport->courier, &site->couriers[site->process]))
    return FAIL_SYSTEM(errno, "cannot listen on a Unix socket");
  const ncclResult_t result = service_start(&transport->courier_thread, "courier", serve, transport,
                                            transport->courier.poller);
  if (result != ncclSuccess) courier_close(&transport->courier);
  return result;
}

static ncclResult_t fetch(struct mapped_transport *transport, struct lookout lookout,
                          enum parcel_kind kind, int rank, struct ticket *ticket) {
  const struct site *site = &transport->site;
  transport->awaited_rank = rank;
  struct errand errand = {.site = site, .process = site->ranks[rank].process, .lookout = lookout};
  errand_start(&errand, &PARCEL(.kind = kind, .sender = site->process, .number = rank));
  struct parcel reply;
  errand_await(&errand, &reply);
  *ticket = reply.ticket;
  return errand_result(&errand, &reply, "share memory");
}

static ncclResult_t equip_kernels(struct mapped_transport *transport) {
  if (!transport->board.on_device) TRY(board_pin(&transport->board));
  TRY(heaps_initialize(&transport->heaps, transport->board.on_device));
  transport->has_heaps = true;
  return ncclSuccess;
}

ncclResult_t mapped_connect(struct mapped_transport *transport, struct lookout lookout) {
  const struct site *site = &transport->site;
  struct ticket ticket;
  if (site->process != 0) {
    TRY(fetch(transport, lookout, PARCEL_FETCH_BOARD, 0, &ticket));
    TRY(board_open(&transport->board, site, &ticket));
    TRY(fetch(transport, lookout, PARCEL_FETCH_GATHER, 0, &ticket));
    const ncclResult_t result = gather_open(&transport->gather, &transport->board, &ticket);
    ticket_discard(&ticket);
    TRY(result);
  }
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].device || site->ranks[rank].first_on_device != rank) continue;
    TRY(fetch(transport, lookout, PARCEL_FETCH_ARENA, rank, &ticket));
    const ncclResult_t result = heaps_import(&transport->heaps, rank, &ticket);
    ticket_discard(&ticket);
    TRY(result);
  }
  return defers_heaps(site) ? ncclSuccess : equip_kernels(transport);
}

ncclResult_t mapped_require_heaps(struct mapped_transport *transport) {
  if (transport->has_heaps) return ncclSuccess;
  if (!transport->heaps.arenas[0].base) TRY(heaps_allocate(&transport->heaps, &transport->site));
  return equip_kernels(transport);
}

void mapped_close(struct mapped_transport *transport) {
  if (transport->courier_thread.running) {
    service_stop(&transport->courier_thread);
    courier_close(&transport->courier);
  }
  exports_close(&transport->exports);
  imports_release(&transport->imports);
  stage_close(transport);
  heaps_release(&transport->heaps);
  gather_close(&transport->gather);
  board_close(&transport->board);
}

ncclResult_t mapped_free(void *base) {
  struct allocation *allocation = allocation_take(base);
  if (!allocation) {
    return FAIL(ncclInvalidArgument, "%p did not come from ncclMemAlloc, or was freed before",
                base);
  }
  const struct device *device = allocation->device;
  const struct stream_operations *streams = device->backend->streams;
  const ncclResult_t result = streams ? streams->synchronize(device) : ncclSuccess;
  exports_forget_allocation(base);
  allocation_let_go(allocation);
  return result;
}
