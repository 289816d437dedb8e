#include "comm/endings.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/log.h"
#include "core/thread.h"

struct ending {
  struct ending *next;
  struct ncclComm *comm;
  ncclResult_t (*end)(struct ncclComm *comm);
};

ncclResult_t endings_append(struct ending **list, struct ncclComm *comm,
                            ncclResult_t (*end)(struct ncclComm *comm)) {
  if (end != comm_destroy && comm->is_ending)
    return FAIL(ncclInvalidArgument, "the communicator has been destroyed");
  while (*list) list = &(*list)->next;
  *list = malloc(sizeof **list);
  if (!*list) {
    // The program can then try again, or abort it.
    if (end == comm_destroy) comm->is_ending = false;
    return FAIL_NO_MEMORY();
  }
  **list = (struct ending){NULL, comm, end};
  if (end != comm_destroy) comm_hold(comm);
  return ncclSuccess;
}

static void dispose(struct ending *ending) {
  comm_let_go(ending->comm);
  free(ending);
}

static void *run_in_background(void *argument) {
  struct ending *ending = argument;
  log_set_device(ending->comm->ordinal);
  comm_end_pending(ending->comm, ending->end(ending->comm));
  dispose(ending);
  return NULL;
}

static ncclResult_t start_in_background(struct ending *ending) {
  comm_begin_pending(ending->comm);
  pthread_t thread;
  const ncclResult_t result = thread_start(&thread, "ending", run_in_background, ending);
  if (result == ncclSuccess) {
    pthread_detach(thread);
  } else {
    comm_end_pending(ending->comm, result);
    dispose(ending);
  }
  return result;
}

static ncclResult_t run(struct ending *ending) {
  struct ncclComm *comm = ending->comm;
  if (ending->end == comm_destroy) {
    free(ending);
    return comm_destroy(comm);
  }
  if (!comm->blocks) return start_in_background(ending);
  const ncclResult_t result = ending->end(comm);
  dispose(ending);
  return result;
}

ncclResult_t endings_run(struct ending *list) {
  ncclResult_t error = ncclSuccess;
  while (list) {
    struct ending *ending = list;
    list = ending->next;
    keep_first_error(&error, run(ending));
  }
  return error;
}
