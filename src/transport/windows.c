// A rank may close its part, or leave, and then free the memory while a peer's put is queued. So
// other processes keep their mappings, and this one keeps ncclMemAlloc's allocations, until their
// own ranks have let go of the window.
#include "transport/windows.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "transport/allocations.h"

enum { POLL_MICROSECONDS = 50, LAUNCH_PATIENCE_MICROSECONDS = 100000 };

struct part {
  char *base;
  size_t bytes;
  struct export_terms terms;
  bool is_attached;
  atomic_bool is_closed;
  atomic_int puts_starting;
  struct export *export;  // for a rank of this process
  struct import *import;  // for one of another
};

struct kept {
  struct kept *next;
  struct allocation *allocation;
};

// Its own fields, and the attaching of parts, are under the mutex.
struct window {
  struct window *next;
  struct windows *windows;
  const struct shared_board *board;
  uint64_t number;
  int holders;
  struct kept *kept;
  struct part parts[];  // by rank
};

static struct window *find_or_create(struct windows *windows, uint64_t number) {
  struct window *window = windows->list;
  while (window && window->number != number) window = window->next;
  if (window) return window;
  const struct shared_board *board = windows->exports->board;
  window = calloc(1, sizeof *window + (board->site->rank_count * sizeof(struct part)));
  if (!window) return NULL;
  *window = (struct window){windows->list, windows, board, number, 0, NULL};
  windows->list = window;
  return window;
}

ncclResult_t window_hold(struct windows *windows, uint64_t number, struct window **held) {
  pthread_mutex_lock(&windows->mutex);
  *held = find_or_create(windows, number);
  if (*held) (*held)->holders++;
  pthread_mutex_unlock(&windows->mutex);
  return *held ? ncclSuccess : FAIL_NO_MEMORY();
}

void window_let_go(struct window *window) {
  struct windows *windows = window->windows;
  pthread_mutex_lock(&windows->mutex);
  const bool last = --window->holders == 0;
  struct window **link = &windows->list;
  while (*link != window) link = &(*link)->next;
  if (last) *link = window->next;
  pthread_mutex_unlock(&windows->mutex);
  if (!last) return;
  for (int rank = 0; rank < window->board->site->rank_count; rank++) {
    if (window->parts[rank].import) import_let_go(window->parts[rank].import);
  }
  while (window->kept) {
    struct kept *kept = window->kept;
    window->kept = kept->next;
    allocation_let_go(kept->allocation);
    free(kept);
  }
  free(window);
}

static ncclResult_t keep_allocations(struct window *window, const char *buffer, size_t bytes) {
  for (const char *next = buffer; (size_t)(next - buffer) < bytes;) {
    struct allocation *allocation = allocation_hold(next);
    if (!allocation) break;
    struct kept *kept = malloc(sizeof *kept);
    if (!kept) {
      allocation_let_go(allocation);
      return FAIL_NO_MEMORY();
    }
    pthread_mutex_lock(&window->windows->mutex);
    *kept = (struct kept){window->kept, allocation};
    window->kept = kept;
    pthread_mutex_unlock(&window->windows->mutex);
    next = allocation->mapping.base + allocation->mapping.bytes;
  }
  return ncclSuccess;
}

static bool all_share_device(const struct site *site) {
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].device != site->device) return false;
  }
  return true;
}

ncclResult_t window_open_part(struct window *window, int rank, void *buffer, size_t bytes,
                              struct window_offer *offer) {
  struct part *part = &window->parts[rank];
  part->base = buffer;
  *offer = (struct window_offer){.bytes = bytes};
  TRY(keep_allocations(window, buffer, bytes));
  if (bytes == 0 || all_share_device(window->board->site)) return ncclSuccess;
  return exports_register_window(window->windows->exports, rank, buffer, bytes, &part->export,
                                 &offer->terms);
}

static void attach(const struct window *window, const struct site_rank *owner, struct part *part,
                   const struct window_offer *offer) {
  part->is_attached = true;
  part->bytes = offer->bytes;
  part->terms = offer->terms;
  if (owner->device || !offer->terms.with_all) return;
  part->import = imports_hold(window->windows->imports, owner->process, offer->terms.number);
  if (part->import) {
    part->base = import_base(part->import) + offer->terms.offset;
  } else {
    part->is_closed = true;
  }
}

void window_attach_part(struct window *window, int rank, const struct window_offer *offer) {
  struct part *part = &window->parts[rank];
  pthread_mutex_lock(&window->windows->mutex);
  if (!part->is_attached) attach(window, &window->board->site->ranks[rank], part, offer);
  pthread_mutex_unlock(&window->windows->mutex);
}

// On the CPU a put has then ended. On a GPU it is queued, and freeing memory waits for that; but a
// launch can be stuck behind a call that only an abort will end.
static void await_starting_puts(const struct window *window, const struct part *part) {
  const bool launches = window->board->site->device->backend->streams != NULL;
  const int64_t deadline = clock_microseconds() + LAUNCH_PATIENCE_MICROSECONDS;
  while (part->puts_starting > 0 && !(launches && clock_microseconds() > deadline)) {
    usleep(POLL_MICROSECONDS);
  }
}

ncclResult_t window_close_part(struct window *window, int rank, struct event *calls_done) {
  struct part *part = &window->parts[rank];
  part->is_closed = true;
  await_starting_puts(window, part);
  const struct export *export = part->export;
  part->export = NULL;
  return export ? exports_deregister(window->windows->exports, export, calls_done) : ncclSuccess;
}

void *window_part_buffer(const struct window *window, int rank) {
  return window->parts[rank].base;
}

size_t window_part_bytes(const struct window *window, int rank) {
  return window->parts[rank].bytes;
}

static bool is_reachable(const struct window *window, int rank, int peer) {
  const struct site_rank *ranks = window->board->site->ranks;
  const struct part *part = &window->parts[peer];
  if (part->bytes == 0 || ranks[peer].device == ranks[rank].device) return true;
  return ranks[peer].device ? part->terms.with_own_devices : part->terms.with_all;
}

ncclResult_t window_locate(const struct window *window, int rank, int peer, char **base) {
  const struct part *part = &window->parts[peer];
  if (board_presence(window->board, peer) != RANK_PRESENT) {
    return FAIL(ncclRemoteError, "the window of rank %d is gone, as that rank has left or died",
                peer);
  }
  if (part->is_closed || (part->import && import_is_retracted(part->import))) {
    return FAIL(ncclInvalidUsage, "rank %d has deregistered its part of the window", peer);
  }
  if (!is_reachable(window, rank, peer)) {
    return FAIL(ncclInvalidUsage,
                "the memory of rank %d's window could not be shared with rank %d. Take it from "
                "ncclMemAlloc; pool, pinned and malloc memory may not be shareable",
                peer, rank);
  }
  *base = part->base;
  return ncclSuccess;
}

void window_begin_put(struct window *window, int peer) {
  window->parts[peer].puts_starting++;
}

void window_end_put(struct window *window, int peer) {
  window->parts[peer].puts_starting--;
}
