#include "transport/mapped.h"

#include <errno.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "transport/allocations.h"

enum { FETCH_PATIENCE_MICROSECONDS = 120000000 };

static void answer(struct mapped_transport *transport, int connection,
                   const struct parcel *request) {
  struct parcel reply = PARCEL(.kind = PARCEL_REPLY);
  if (request->kind == PARCEL_FETCH_BOARD && transport->site.process == 0) {
    reply.ticket = transport->board.ticket;
    courier_reply(connection, &reply);
  } else if (request->kind == PARCEL_FETCH_GATHER && transport->site.process == 0) {
    if (!gather_export(&transport->gather, &reply.ticket)) return;
    courier_reply(connection, &reply);
    ticket_discard(&reply.ticket);
  } else if (request->kind == PARCEL_FETCH_ARENA) {
    if (!heaps_export(&transport->heaps, request->number, &reply.ticket)) return;
    courier_reply(connection, &reply);
    ticket_discard(&reply.ticket);
  } else if (request->kind == PARCEL_OFFER) {
    reply.number = imports_accept(&transport->imports, &transport->site, request);
    courier_reply(connection, &reply);
  } else if (request->kind == PARCEL_RETRACT) {
    imports_retract(&transport->imports, request);
  } else if (request->kind == PARCEL_ASK_FOR_STAGE) {
    reply.number = stage_answer(transport, request);
    courier_reply(connection, &reply);
  } else if (request->kind == PARCEL_STAGE_RUN) {
    stage_accept(transport, request);
  } else if (request->kind == PARCEL_PING) {
    courier_reply(connection, &reply);
  }
}

static void serve(void *context) {
  struct mapped_transport *transport = context;
  const struct site *site = &transport->site;
  struct parcel request;
  const int connection =
      courier_accept(transport->listener, &site->couriers[site->process], &request);
  if (connection >= 0) {
    answer(transport, connection, &request);
    ticket_discard(&request.ticket);
    close(connection);
  } else if (errno == EMFILE) {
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

  transport->listener = courier_listen(&site->couriers[site->process]);
  if (transport->listener < 0) return FAIL_SYSTEM(errno, "cannot listen on a Unix socket");
  const ncclResult_t result =
      service_start(&transport->courier, "courier", serve, transport, transport->listener);
  if (result != ncclSuccess) close(transport->listener);
  return result;
}

static ncclResult_t fetch(const struct site *site, enum parcel_kind kind, int rank,
                          struct ticket *ticket) {
  const struct parcel request = PARCEL(.kind = kind, .sender = site->process, .number = rank);
  struct parcel reply;
  if (!courier_await_reply(courier_request(&site->couriers[site->ranks[rank].process], &request),
                           clock_microseconds() + FETCH_PATIENCE_MICROSECONDS, &reply)) {
    return FAIL_SYSTEM(errno,
                       "cannot get shared memory from rank %d, which must be alive, of the same "
                       "user and in the same network namespace",
                       rank);
  }
  *ticket = reply.ticket;
  return ncclSuccess;
}

static ncclResult_t equip_kernels(struct mapped_transport *transport) {
  if (!transport->board.on_device) TRY(board_pin(&transport->board));
  TRY(heaps_initialize(&transport->heaps, transport->board.on_device));
  transport->has_heaps = true;
  return ncclSuccess;
}

ncclResult_t mapped_connect(struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  struct ticket ticket;
  if (site->process != 0) {
    TRY(fetch(site, PARCEL_FETCH_BOARD, 0, &ticket));
    TRY(board_open(&transport->board, site, &ticket));
    TRY(fetch(site, PARCEL_FETCH_GATHER, 0, &ticket));
    const ncclResult_t result = gather_open(&transport->gather, &transport->board, &ticket);
    ticket_discard(&ticket);
    TRY(result);
  }
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].device || site->ranks[rank].first_on_device != rank) continue;
    TRY(fetch(site, PARCEL_FETCH_ARENA, rank, &ticket));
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
  if (transport->courier.running) {
    service_stop(&transport->courier);
    close(transport->listener);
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
