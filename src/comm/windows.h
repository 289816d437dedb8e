// The windows that one rank holds. A program's handle is the address of the transport's window.
#ifndef PARTCCL_COMM_WINDOWS_H
#define PARTCCL_COMM_WINDOWS_H

#include "coll/receipts.h"
#include "comm/window_directory.h"
#include "comm/window_tables.h"
#include "transport/windows.h"

struct held_window {
  struct held_window *next;
  struct window *window;
  struct window_listing listing;
  partcclWindowPart_t *table;  // NULL until kernels need it
  atomic_int users;
  struct receipts receipts;  // the rank's, as of its latest put through the window
  bool is_deregistered;      // and kept while the rank's puts may be under way
};

// A watchdog's thread may deregister while another makes calls.
struct held_windows {
  pthread_mutex_t mutex;
  struct held_window *list;
  struct table_block *tables;
  atomic_bool admits_puts;  // it has had a window, and not taken its windows back
};

// For registration. The program can use it once it is enlisted; otherwise it is destroyed.
ncclResult_t held_window_create(struct ncclComm *comm, uint64_t number,
                                struct held_window **created);
ncclWindow_t held_window_enlist(struct ncclComm *comm, struct held_window *held);
void held_window_destroy(struct ncclComm *comm, struct held_window *held);

// Refuses what is not one of the rank's windows. On success, held_window_release must follow.
ncclResult_t held_window_acquire(struct ncclComm *comm, ncclWindow_t handle,
                                 struct held_window **acquired);
void held_window_release(struct held_window *held);
// The table of its parts, in the rank's device memory.
ncclResult_t held_window_table(struct ncclComm *comm, struct held_window *held,
                               const partcclWindowPart_t **table);

bool windows_include(struct ncclComm *comm, const void *handle);
// Never waits for the rank's calls. After a failure it takes all windows back.
ncclResult_t windows_deregister(struct ncclComm *comm, ncclWindow_t handle);
// Keeps peers' puts out for good, once the rank has left or the communicator has failed.
void windows_take_back(struct ncclComm *comm);
// Once the rank's calls have ended.
void windows_free(struct ncclComm *comm);

#endif
