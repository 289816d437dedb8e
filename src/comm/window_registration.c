#include "comm/window_registration.h"

#include <string.h>

#include "core/log.h"

struct registration {
  struct joint_work work;
  void *buffer;
  size_t bytes;
  ncclWindow_t *handle;
  struct held_window *held;
};

static ncclResult_t open_part(struct joint_work *work, uint64_t number) {
  struct registration *own = (struct registration *)work;
  struct window_offer offer;
  _Static_assert(sizeof offer <= sizeof work->record.news, "a record holds an offer");
  TRY(held_window_create(work->comm, number, &own->held));
  TRY(window_open_part(own->held->window, work->comm->rank, own->buffer, own->bytes, &offer));
  memcpy(work->record.news, &offer, sizeof offer);
  return ncclSuccess;
}

static void conclude(struct joint_work *work, ncclResult_t verdict) {
  const struct registration *own = (struct registration *)work;
  struct ncclComm *comm = work->comm;
  if (verdict != ncclSuccess) {
    if (own->held) held_window_destroy(comm, own->held);
    return;
  }
  for (int rank = 0; rank < comm->rank_count; rank++) {
    window_attach_part(own->held->window, rank, rounds_news_of(work, rank));
  }
  *own->handle = held_window_enlist(comm, own->held);
  INFO(SUBSYS_REG, "window %p of rank %d: %zu bytes at %p", (void *)*own->handle, comm->rank,
       own->bytes, own->buffer);
}

static const struct joint_steps registering = {"registering a window", 1, NULL, open_part,
                                               conclude};

ncclResult_t registrations_append(struct joint_work **list, struct ncclComm *comm, void *buffer,
                                  size_t bytes, ncclWindow_t *handle, ncclResult_t result) {
  struct registration *own =
      (struct registration *)rounds_append(list, comm, &registering, sizeof *own);
  if (!own) return FAIL_NO_MEMORY();
  own->buffer = buffer;
  own->bytes = bytes;
  own->handle = handle;
  rounds_note_result(&own->work, result);
  return ncclSuccess;
}
