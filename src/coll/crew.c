#include "coll/crew.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "core/error.h"
#include "core/fork.h"

// Guards the list, and each crew's membership.
static pthread_mutex_t forming_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct crew *forming;
static atomic_int crews_of_several_ranks;

IN_FORKED_CHILD(forget_crews) {
  pthread_mutex_init(&forming_mutex, NULL);
  forming = NULL;
  crews_of_several_ranks = 0;
}

static ncclResult_t find_or_form(const ncclUniqueId *id, struct crew **found) {
  for (*found = id ? forming : NULL; *found; *found = (*found)->next_forming) {
    if (memcmp(&(*found)->id, id, sizeof *id) == 0) return ncclSuccess;
  }
  struct courier_address address;
  if (getentropy(&address, sizeof address) != 0) return FAIL_SYSTEM(errno, "no random numbers");
  struct crew *crew = calloc(1, sizeof *crew);
  if (!crew) return FAIL_NO_MEMORY();
  pthread_mutex_init(&crew->mutex, NULL);
  crew->address = address;
  if (id) {
    crew->id = *id;
    crew->has_several_ranks = true;
    crews_of_several_ranks++;
    crew->next_forming = forming;
    forming = crew;
  }
  *found = crew;
  return ncclSuccess;
}

static ncclResult_t sit_down(const ncclUniqueId *id, struct seat *seat) {
  TRY(find_or_form(id, &seat->crew));
  if (seat->crew->seats[seat->rank]) {
    return FAIL(ncclInvalidUsage, "rank %d is claimed twice in this process", seat->rank);
  }
  seat->crew->seats[seat->rank] = seat;
  seat->crew->members++;
  return ncclSuccess;
}

static void free_seat(struct seat *seat) {
  if (seat) order_destroy(&seat->order);
  free(seat);
}

ncclResult_t crew_join(const ncclUniqueId *id, int rank, struct device *device,
                       const struct seat_options *options, struct seat **joined) {
  struct seat *seat = malloc(sizeof *seat);
  if (!seat) return FAIL_NO_MEMORY();
  *seat =
      (struct seat){.rank = rank, .device = device, .options = *options, .driver = pthread_self()};
  ncclResult_t result = order_create(&seat->order, device, options->orders_replays);
  struct queue current = {.units = device->units};
  if (result == ncclSuccess) result = device->backend->resolve_stream(device, NULL, &current);
  seat->last_queue.units = current.units;
  if (result == ncclSuccess) {
    pthread_mutex_lock(&forming_mutex);
    result = sit_down(id, seat);
    pthread_mutex_unlock(&forming_mutex);
  }
  if (result == ncclSuccess) {
    *joined = seat;
  } else {
    free_seat(seat);
  }
  return result;
}

static void unlist(const struct crew *crew) {
  struct crew **link = &forming;
  while (*link && *link != crew) link = &(*link)->next_forming;
  if (*link) *link = crew->next_forming;
}

void crew_stop_forming(struct crew *crew) {
  pthread_mutex_lock(&forming_mutex);
  unlist(crew);
  pthread_mutex_unlock(&forming_mutex);
}

void crew_leave(struct seat *seat) {
  struct crew *crew = seat->crew;
  pthread_mutex_lock(&forming_mutex);
  unlist(crew);
  const bool last = --crew->members == 0;
  pthread_mutex_unlock(&forming_mutex);
  if (!last) return;
  crews_of_several_ranks -= crew->has_several_ranks;
  // Engines stop before the memory that they write to goes.
  for (int rank = 0; rank < MAX_RANKS; rank++) {
    if (crew->seats[rank]) engines_close(&crew->seats[rank]->engines);
  }
  mapped_close(&crew->transport);
  for (int rank = 0; rank < MAX_RANKS; rank++) free_seat(crew->seats[rank]);
  pthread_mutex_destroy(&crew->mutex);
  free(crew);
}

void crew_withdraw(struct seat *seat, ncclResult_t result) {
  const struct mapped_transport *transport = &seat->crew->transport;
  // Its calls give up already, and the board has the deeper cause.
  if (result == ncclRemoteError && board_has_failed(&transport->board)) return;
  if (atomic_exchange(&seat->launch_error, result) != ncclSuccess) return;
  gather_leave_excuse(&transport->gather, seat->rank, error_text_of_thread());
  board_mark_departure(&transport->board, seat->rank, RANK_REVOKED);
}

int crew_count(void) {
  return crews_of_several_ranks;
}

bool crew_is_idle(void *context) {
  const struct crew *crew = context;
  for (int rank = 0; rank < crew->shape.rank_count; rank++) {
    if (crew->seats[rank] && order_poll(&crew->seats[rank]->order) == ncclInProgress) return false;
  }
  return true;
}
