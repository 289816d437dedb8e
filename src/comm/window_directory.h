// The windows that the process's ranks have registered, for calls that name no communicator.
#ifndef PARTCCL_COMM_WINDOW_DIRECTORY_H
#define PARTCCL_COMM_WINDOW_DIRECTORY_H

#include "transport/windows.h"

struct window_listing {
  struct window_listing *next;
  const struct window *window;
  int rank;
  int rank_count;
};

void window_directory_add(struct window_listing *listing, const struct window *window, int rank,
                          int rank_count);
// Does nothing for one that is not listed.
void window_directory_remove(const struct window_listing *listing);

// The address of a byte in a peer's part. A process's ranks share the handle, so the caller may be
// any of them, and all must reach the part.
ncclResult_t window_directory_locate(ncclWindow_t handle, int peer, size_t offset, void **address);

#endif
