#include "comm/window_directory.h"

#include "core/error.h"
#include "core/fork.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct window_listing *listings;

IN_FORKED_CHILD(forget_windows) {
  pthread_mutex_init(&mutex, NULL);
  listings = NULL;
}

void window_directory_add(struct window_listing *listing, const struct window *window, int rank,
                          int rank_count) {
  pthread_mutex_lock(&mutex);
  *listing = (struct window_listing){listings, window, rank, rank_count};
  listings = listing;
  pthread_mutex_unlock(&mutex);
}

void window_directory_remove(const struct window_listing *listing) {
  pthread_mutex_lock(&mutex);
  struct window_listing **link = &listings;
  while (*link && *link != listing) link = &(*link)->next;
  if (*link) *link = listing->next;
  pthread_mutex_unlock(&mutex);
}

static ncclResult_t locate_for(const struct window_listing *listing, int peer, size_t offset,
                               char **base) {
  if (peer < 0 || peer >= listing->rank_count) {
    return FAIL(ncclInvalidArgument, "%d is not one of the window's %d ranks", peer,
                listing->rank_count);
  }
  const size_t bytes = window_part_bytes(listing->window, peer);
  if (offset >= bytes) {
    return FAIL(ncclInvalidArgument, "the offset %zu is outside the %zu bytes of rank %d's window",
                offset, bytes, peer);
  }
  return window_locate(listing->window, listing->rank, peer, base);
}

static ncclResult_t locate_for_all(const void *handle, int peer, size_t offset, void **address) {
  char *base = NULL;
  for (const struct window_listing *listing = listings; listing; listing = listing->next) {
    if (listing->window == handle) TRY(locate_for(listing, peer, offset, &base));
  }
  if (!base)
    return FAIL(ncclInvalidArgument, "%p is not a window, or has been deregistered", handle);
  *address = base + offset;
  return ncclSuccess;
}

ncclResult_t window_directory_locate(ncclWindow_t handle, int peer, size_t offset, void **address) {
  pthread_mutex_lock(&mutex);
  const ncclResult_t result = locate_for_all(handle, peer, offset, address);
  pthread_mutex_unlock(&mutex);
  return result;
}
