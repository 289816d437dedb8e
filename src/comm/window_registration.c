#include "comm/window_registration.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "comm/health.h"
#include "core/error.h"
#include "core/log.h"

enum { SHORTEST_SLEEP_MICROSECONDS = 10, LONGEST_SLEEP_MICROSECONDS = 1000 };

struct record {
  struct window_offer offer;
  ncclResult_t result;
  char cause[ERROR_TEXT_BYTES];
};
_Static_assert(sizeof(struct record) <= GATHER_RECORD_BYTES, "one round carries a record");

struct registration {
  struct registration *next;
  struct ncclComm *comm;
  void *buffer;
  size_t bytes;
  ncclWindow_t *handle;
  bool must_queue;  // behind an earlier one of the same rank
  bool has_posted;
  struct held_window *held;
  struct record record;
};

static void note_result(struct record *record, ncclResult_t result) {
  if (result == ncclSuccess || record->result != ncclSuccess) return;
  record->result = result;
  snprintf(record->cause, sizeof record->cause, "%s", error_text_of_thread());
}

ncclResult_t registrations_append(struct registration **list, struct ncclComm *comm, void *buffer,
                                  size_t bytes, ncclWindow_t *handle, ncclResult_t result) {
  bool must_queue = false;
  for (; *list; list = &(*list)->next) must_queue |= (*list)->comm == comm;
  *list = malloc(sizeof **list);
  if (!*list) {
    comm_release(comm);
    return FAIL_NO_MEMORY();
  }
  **list = (struct registration){NULL, comm, buffer, bytes, handle, must_queue, .held = NULL};
  note_result(&(*list)->record, result);
  return ncclSuccess;
}

static const struct gather *gather_of(const struct ncclComm *comm) {
  return &comm->seat->crew->transport.gather;
}

static void post(struct registration *own) {
  struct ncclComm *comm = own->comm;
  struct record *record = &own->record;
  if (record->result == ncclSuccess) {
    note_result(record, held_window_create(comm, gather_next_round(gather_of(comm), comm->rank),
                                           &own->held));
  }
  if (record->result == ncclSuccess) {
    note_result(record, window_open_part(own->held->window, comm->rank, own->buffer, own->bytes,
                                         &record->offer));
  }
  gather_post(gather_of(comm), comm->rank, record, sizeof *record);
  own->has_posted = true;
}

static ncclResult_t read_verdict(const struct registration *own) {
  const struct ncclComm *comm = own->comm;
  for (int rank = 0; rank < comm->rank_count; rank++) {
    const struct record *record = gather_record(gather_of(comm), comm->rank, rank);
    if (record->result != ncclSuccess) {
      return FAIL(record->result, "registering a window failed on rank %d: %.*s", rank,
                  ERROR_TEXT_BYTES, record->cause);
    }
  }
  for (int rank = 0; rank < comm->rank_count; rank++) {
    const struct record *record = gather_record(gather_of(comm), comm->rank, rank);
    window_attach_part(own->held->window, rank, &record->offer);
  }
  return ncclSuccess;
}

// These ends are for good, so a rank that has given up on a round never posts another.
static ncclResult_t check_own_rank(struct ncclComm *comm) {
  if (board_presence(gather_of(comm)->board, comm->rank) != RANK_PRESENT) {
    return FAIL(ncclInvalidUsage, "a window cannot be registered, as this rank has been aborted");
  }
  return health_of(comm);
}

static ncclResult_t advance(struct registration *own) {
  struct ncclComm *comm = own->comm;
  if (own->must_queue) return ncclInProgress;
  log_set_device(comm->ordinal);
  if (!own->has_posted) {
    TRY(check_own_rank(comm));
    post(own);
  }
  int deserter = 0;
  const enum gather_state state = gather_poll(gather_of(comm), comm->rank, &deserter);
  if (state == GATHER_COMPLETE) return read_verdict(own);
  if (state == GATHER_DESERTED) {
    return FAIL(ncclRemoteError,
                "a window cannot be registered, as rank %d has died, or has aborted or destroyed "
                "its communicator",
                deserter);
  }
  TRY(check_own_rank(comm));
  return ncclInProgress;
}

static void conclude(struct registration *own, ncclResult_t result) {
  struct ncclComm *comm = own->comm;
  if (result == ncclSuccess) {
    *own->handle = held_window_enlist(comm, own->held);
    INFO(SUBSYS_REG, "window %p of rank %d: %zu bytes at %p", (void *)*own->handle, comm->rank,
         own->bytes, own->buffer);
  } else if (own->held) {
    held_window_destroy(comm, own->held);
  }
  struct registration *follower = own->next;
  while (follower && follower->comm != comm) follower = follower->next;
  if (follower) follower->must_queue = false;
  comm_release(comm);
  free(own);
}

ncclResult_t registrations_run(struct registration *list, ncclResult_t error) {
  for (struct registration *own = list; own; own = own->next) note_result(&own->record, error);
  int sleep = 0;
  while (list) {
    if (sleep > 0) usleep(sleep);
    if (sleep < LONGEST_SLEEP_MICROSECONDS) sleep += SHORTEST_SLEEP_MICROSECONDS;
    for (struct registration **link = &list; *link;) {
      struct registration *own = *link;
      const ncclResult_t result = advance(own);
      if (result == ncclInProgress) {
        link = &own->next;
        continue;
      }
      *link = own->next;
      conclude(own, result);
      if (error == ncclSuccess) error = result;
      sleep = 0;
    }
  }
  return error;
}
