#include "comm/one_sided_calls.h"

#include <stdlib.h>

#include "comm/health.h"
#include "core/error.h"

ncclResult_t one_sided_call_create(struct ncclComm *comm, int wait_count,
                                   struct one_sided_call **created) {
  struct one_sided_call *call = malloc(sizeof *call + (wait_count * sizeof *call->waits));
  if (!call) {
    const ncclResult_t result = FAIL_NO_MEMORY();
    crew_withdraw(comm->seat, result);
    comm_release(comm);
    return result;
  }
  *call = (struct one_sided_call){.comm = comm};
  *created = call;
  return ncclSuccess;
}

void one_sided_call_discard(struct one_sided_call *call) {
  if (call->window) held_window_release(call->window);
  comm_release(call->comm);
  free(call);
}

static ncclResult_t put_data(struct one_sided_call *call) {
  struct window *window = call->window->window;
  char *base = NULL;
  window_begin_put(window, call->put.peer);
  ncclResult_t result = window_locate(window, call->comm->rank, call->put.peer, &base);
  if (result == ncclSuccess) {
    call->put.to = base + call->offset;
    result = one_sided_put(call->comm->seat, &call->queue, &call->put);
  }
  window_end_put(window, call->put.peer);
  call->window->receipts = call->comm->seat->receipts;
  return result;
}

static ncclResult_t start(struct one_sided_call *call) {
  struct seat *seat = call->comm->seat;
  if (call->wait_count > 0) {
    return one_sided_await(seat, &call->queue, call->waits, call->wait_count);
  }
  return call->put.bytes > 0 ? put_data(call) : one_sided_put(seat, &call->queue, &call->put);
}

ncclResult_t one_sided_call_start(struct one_sided_call *call) {
  ncclResult_t result = start(call);
  if (result == ncclSystemError || result == ncclUnhandledCudaError)
    crew_withdraw(call->comm->seat, result);
  result = health_after_call(call->comm, result);
  one_sided_call_discard(call);
  return result;
}
