#include "comm/windows.h"

#include <stdlib.h>
#include <unistd.h>

#include "coll/one_sided.h"
#include "comm/comm.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/thread.h"

enum { POLL_MICROSECONDS = 100, TAKING_BACK_PATIENCE_MICROSECONDS = 500000 };

ncclResult_t held_window_create(struct ncclComm *comm, uint64_t number,
                                struct held_window **created) {
  struct held_window *held = calloc(1, sizeof *held);
  if (!held) return FAIL_NO_MEMORY();
  const ncclResult_t result =
      window_hold(&comm->seat->crew->transport.windows, number, &held->window);
  if (result == ncclSuccess) {
    *created = held;
    comm->windows.admits_puts = true;
  } else {
    free(held);
  }
  return result;
}

void held_window_destroy(struct ncclComm *comm, struct held_window *held) {
  window_directory_remove(&held->listing);
  if (!held->is_deregistered) window_close_part(held->window, comm->rank, NULL);
  if (held->table) window_table_return(comm->windows.tables, held->table);
  window_let_go(held->window);
  free(held);
}

static bool puts_have_ended(const struct ncclComm *comm, const struct held_window *held) {
  return !held->receipts.ran_out &&
         receipts_are_in(&held->receipts, &comm->seat->crew->transport.board, comm->rank);
}

// Under the mutex.
static void destroy_unused(struct ncclComm *comm) {
  for (struct held_window **link = &comm->windows.list; *link;) {
    struct held_window *held = *link;
    if (held->is_deregistered && held->users == 0 && puts_have_ended(comm, held)) {
      *link = held->next;
      held_window_destroy(comm, held);
    } else {
      link = &held->next;
    }
  }
}

ncclWindow_t held_window_enlist(struct ncclComm *comm, struct held_window *held) {
  ncclWindow_t handle = (ncclWindow_t)held->window;
  window_directory_add(&held->listing, held->window, comm->rank, comm->rank_count);
  pthread_mutex_lock(&comm->windows.mutex);
  destroy_unused(comm);
  held->next = comm->windows.list;
  comm->windows.list = held;
  pthread_mutex_unlock(&comm->windows.mutex);
  return handle;
}

static struct held_window *find(const struct ncclComm *comm, const void *handle) {
  struct held_window *held = comm->windows.list;
  while (held && (held->window != handle || held->is_deregistered)) held = held->next;
  return held;
}

static ncclResult_t refuse(const void *handle) {
  return FAIL(ncclInvalidArgument,
              "%p is not a window of this communicator, or has been deregistered", handle);
}

ncclResult_t held_window_acquire(struct ncclComm *comm, ncclWindow_t handle,
                                 struct held_window **acquired) {
  pthread_mutex_lock(&comm->windows.mutex);
  *acquired = find(comm, handle);
  if (*acquired) (*acquired)->users++;
  pthread_mutex_unlock(&comm->windows.mutex);
  return *acquired ? ncclSuccess : refuse(handle);
}

void held_window_release(struct held_window *held) {
  held->users--;
}

static ncclResult_t make_table(struct ncclComm *comm, struct held_window *held) {
  partcclWindowPart_t parts[MAX_RANKS];
  for (int peer = 0; peer < comm->rank_count; peer++) {
    parts[peer].bytes = window_part_bytes(held->window, peer);
    TRY(window_locate(held->window, comm->rank, peer, &parts[peer].base));
  }
  return window_table_upload(&comm->windows.tables, comm->seat->device, parts, comm->rank_count,
                             &held->table);
}

ncclResult_t held_window_table(struct ncclComm *comm, struct held_window *held,
                               const partcclWindowPart_t **table) {
  pthread_mutex_lock(&comm->windows.mutex);
  const ncclResult_t result = held->table ? ncclSuccess : make_table(comm, held);
  if (result == ncclSuccess) *table = held->table;
  pthread_mutex_unlock(&comm->windows.mutex);
  return result;
}

bool windows_include(struct ncclComm *comm, const void *handle) {
  pthread_mutex_lock(&comm->windows.mutex);
  const bool found = find(comm, handle) != NULL;
  pthread_mutex_unlock(&comm->windows.mutex);
  return found;
}

// An error has been logged, and is of a device that runs no more puts.
void windows_take_back(struct ncclComm *comm) {
  if (!comm->windows.admits_puts) return;
  one_sided_shut_out(comm->seat);
  comm->windows.admits_puts = false;
}

static void *take_back_and_release(void *comm) {
  windows_take_back(comm);
  comm_release(comm);
  return NULL;
}

// The device may be slow to do it, behind another communicator's kernel, and a watchdog that
// deregisters must get to its aborts.
static ncclResult_t take_back_after_failure(struct ncclComm *comm) {
  const struct shared_board *board = &comm->seat->crew->transport.board;
  const bool is_over = board_has_failed(board) || board_presence(board, comm->rank) != RANK_PRESENT;
  if (!is_over || !comm->windows.admits_puts) return ncclSuccess;
  pthread_t thread;
  comm->users++;
  const ncclResult_t result = thread_start(&thread, "doors", take_back_and_release, comm);
  if (result != ncclSuccess) {
    comm_release(comm);
    return result;
  }
  pthread_detach(thread);
  const int64_t deadline = clock_microseconds() + TAKING_BACK_PATIENCE_MICROSECONDS;
  while (comm->windows.admits_puts && clock_microseconds() < deadline) usleep(POLL_MICROSECONDS);
  return ncclSuccess;
}

ncclResult_t windows_deregister(struct ncclComm *comm, ncclWindow_t handle) {
  TRY(take_back_after_failure(comm));
  pthread_mutex_lock(&comm->windows.mutex);
  struct held_window *held = find(comm, handle);
  if (held) {
    held->is_deregistered = true;
    window_directory_remove(&held->listing);
  }
  const ncclResult_t result =
      held ? window_close_part(held->window, comm->rank, comm->seat->order.done) : refuse(handle);
  destroy_unused(comm);
  pthread_mutex_unlock(&comm->windows.mutex);
  return result;
}

void windows_free(struct ncclComm *comm) {
  windows_take_back(comm);
  while (comm->windows.list) {
    struct held_window *held = comm->windows.list;
    comm->windows.list = held->next;
    held_window_destroy(comm, held);
  }
  window_tables_free(comm->windows.tables);
}
