// Puts, signals and waits in a stream.
#include "api/api.h"
#include "core/log.h"

static ncclResult_t check_signal(const struct ncclComm *comm, int peer, int signal, int context) {
  if (peer < 0 || peer >= comm->rank_count) {
    return FAIL(ncclInvalidArgument, "peer %d is not among %d ranks", peer, comm->rank_count);
  }
  if (signal < 0 || signal >= PARTCCL_SIGNALS) {
    return FAIL(ncclInvalidArgument, "sigIdx is from 0 to %d, not %d", PARTCCL_SIGNALS - 1, signal);
  }
  if (context != 0) return FAIL(ncclInvalidArgument, "ctx must be 0, not %d", context);
  return ncclSuccess;
}

static ncclResult_t describe_signal(struct one_sided_call *call, int peer, int signal, int context,
                                    unsigned flags) {
  TRY(check_signal(call->comm, peer, signal, context));
  if (flags != 0) return FAIL(ncclInvalidArgument, "flags must be 0, not %#x", flags);
  call->put = (struct put){.peer = peer, .signal = signal};
  return ncclSuccess;
}

static ncclResult_t check_target(const struct one_sided_call *call) {
  const struct put *put = &call->put;
  char *base = NULL;
  TRY(window_locate(call->window->window, call->comm->rank, put->peer, &base));
  const uintptr_t to = (uintptr_t)base + call->offset;
  if (!buffers_overlap((const void *)to, put->bytes, put->from, put->bytes)) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "the put's source at %p overlaps its target", put->from);
}

static ncclResult_t describe_data(struct one_sided_call *call, const void *from, size_t count,
                                  ncclDataType_t type, ncclWindow_t window, size_t offset) {
  TRY(check_data_type(type));
  if (count == 0 && !window) return ncclSuccess;
  if (count > 0 && !from) return FAIL(ncclInvalidArgument, "the put's source is NULL");
  TRY(held_window_acquire(call->comm, window, &call->window));
  const size_t room = window_part_bytes(call->window->window, call->put.peer);
  if (offset > room || count > (room - offset) / data_types[type].bytes) {
    return FAIL(
        ncclInvalidArgument,
        "%zu elements of %s at offset %zu do not fit into the %zu bytes of rank %d's window", count,
        data_types[type].name, offset, room, call->put.peer);
  }
  call->offset = offset;
  call->put.from = from;
  call->put.bytes = count * data_types[type].bytes;
  return count > 0 ? check_target(call) : ncclSuccess;
}

static ncclResult_t describe_waits(struct one_sided_call *call, int count,
                                   const ncclWaitSignalDesc_t *waits) {
  if (count < 0) return FAIL(ncclInvalidArgument, "nDesc is %d", count);
  if (count > 0 && !waits) return FAIL(ncclInvalidArgument, "signalDescs is NULL");
  for (int i = 0; i < count; i++) {
    const ncclWaitSignalDesc_t wait = waits[i];
    TRY(check_signal(call->comm, wait.peer, wait.sigIdx, wait.ctx));
    if (wait.opCnt < 0) return FAIL(ncclInvalidArgument, "opCnt is %d", wait.opCnt);
    if (wait.opCnt == 0) continue;
    call->waits[call->wait_count++] = (struct signal_wait){wait.peer, wait.sigIdx, wait.opCnt};
  }
  return ncclSuccess;
}

static ncclResult_t admit(struct one_sided_call *call, void *stream) {
  struct device *device = call->comm->seat->device;
  TRY(one_sided_check(call->comm->seat));
  TRY(comm_check_usable(call->comm));
  return device->backend->resolve_stream(device, stream, &call->queue);
}

static ncclResult_t begin(struct ncclComm *comm, const char *function, int wait_count,
                          struct one_sided_call **call) {
  TRY(group_note(comm_acquire(comm, function)));
  return group_note(one_sided_call_create(comm, wait_count, call));
}

static ncclResult_t end(struct one_sided_call *call, ncclResult_t result, bool has_work) {
  if (result == ncclSuccess && has_work) return group_add_one_sided(call);
  one_sided_call_discard(call);
  return group_note(result);
}

API(ncclResult_t, ncclPutSignal,
    (const void *localbuff, size_t count, ncclDataType_t datatype, int peer, ncclWindow_t peerWin,
     size_t peerWinOffset, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm,
     partcclStream_t stream)) {
  struct one_sided_call *call = NULL;
  TRY(begin(comm, API_NAME, 0, &call));
  INFO(SUBSYS_COLL,
       "PutSignal: localbuff %p count %zu datatype %d peer %d window %p offset %zu sigIdx %d comm "
       "%p stream %p",
       localbuff, count, (int)datatype, peer, (void *)peerWin, peerWinOffset, sigIdx, (void *)comm,
       (void *)stream);
  ncclResult_t result = admit(call, stream);
  if (result == ncclSuccess) result = describe_signal(call, peer, sigIdx, ctx, flags);
  if (result == ncclSuccess) {
    result = describe_data(call, localbuff, count, datatype, peerWin, peerWinOffset);
  }
  return end(call, result, true);
}

API(ncclResult_t, ncclSignal,
    (int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm, partcclStream_t stream)) {
  struct one_sided_call *call = NULL;
  TRY(begin(comm, API_NAME, 0, &call));
  INFO(SUBSYS_COLL, "Signal: peer %d sigIdx %d comm %p stream %p", peer, sigIdx, (void *)comm,
       (void *)stream);
  ncclResult_t result = admit(call, stream);
  if (result == ncclSuccess) result = describe_signal(call, peer, sigIdx, ctx, flags);
  return end(call, result, true);
}

API(ncclResult_t, ncclWaitSignal,
    (int nDesc, ncclWaitSignalDesc_t *signalDescs, ncclComm_t comm, partcclStream_t stream)) {
  struct one_sided_call *call = NULL;
  TRY(begin(comm, API_NAME, nDesc > 0 && signalDescs ? nDesc : 0, &call));
  INFO(SUBSYS_COLL, "WaitSignal: nDesc %d comm %p stream %p", nDesc, (void *)comm, (void *)stream);
  ncclResult_t result = admit(call, stream);
  if (result == ncclSuccess) result = describe_waits(call, nDesc, signalDescs);
  return end(call, result, call->wait_count > 0);
}
