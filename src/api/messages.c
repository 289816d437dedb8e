// Send and Recv, and what is made of them.
#include "api/collective_call.h"
#include "core/log.h"
#include "rccl/extras.h"

static ncclResult_t describe(size_t count, ncclDataType_t type, void *stream,
                             struct posting *posting) {
  struct ncclComm *comm = posting->comm;
  struct message *message = &posting->message;
  TRY(check_call_size(count, 1, type));
  message->bytes = count * data_types[type].bytes;
  if (message->peer < 0 || message->peer >= comm->rank_count) {
    return FAIL(ncclInvalidArgument, "the peer, %d, is not among %d ranks", message->peer,
                comm->rank_count);
  }
  if (count > 0 && !message->buffer) {
    return FAIL(ncclInvalidArgument, "the %s buffer is NULL", message->sends ? "send" : "receive");
  }
  TRY(comm_check_usable(comm));
  return comm->seat->device->backend->resolve_stream(comm->seat->device, stream, &posting->queue);
}

static ncclResult_t post(bool sends, const void *buffer, size_t count, ncclDataType_t type,
                         int peer, ncclComm_t comm, void *stream) {
  TRY(group_note(comm_acquire(comm, sends ? "ncclSend" : "ncclRecv")));
  INFO(SUBSYS_COLL, "%s: buff %p count %zu datatype %d peer %d comm %p [nranks=%d] stream %p",
       sends ? "Send" : "Recv", buffer, count, (int)type, peer, (void *)comm, comm->rank_count,
       stream);
  struct posting posting = {.comm = comm, .message = {(char *)buffer, 0, peer, sends}};
  const ncclResult_t result = describe(count, type, stream, &posting);
  if (result == ncclSuccess) return group_note(calls_add_posting(group_calls(), &posting));
  comm_release(comm);
  return group_note(result);
}

API(ncclResult_t, ncclSend,
    (const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
     partcclStream_t stream)) {
  return post(true, sendbuff, count, datatype, peer, comm, stream);
}

API(ncclResult_t, ncclRecv,
    (void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
     partcclStream_t stream)) {
  return post(false, recvbuff, count, datatype, peer, comm, stream);
}

static ncclResult_t post_to_all(bool sends, const void *buffer, const size_t *counts,
                                const size_t *offsets, ncclDataType_t type, ncclComm_t comm,
                                void *stream) {
  TRY(comm_check_handle(comm, "ncclAlltoAllv"));
  TRY(check_data_type(type));
  if (!counts || !offsets) {
    return FAIL(ncclInvalidArgument, "ncclAlltoAllv: the counts or offsets for %s are NULL",
                sends ? "sending" : "receiving");
  }
  for (int peer = 0; peer < comm->rank_count; peer++) {
    const char *part =
        buffer ? (const char *)buffer + (offsets[peer] * data_types[type].bytes) : NULL;
    TRY(post(sends, part, counts[peer], type, peer, comm, stream));
  }
  return ncclSuccess;
}

API(ncclResult_t, ncclAlltoAllv,
    (const void *sendbuff, const size_t sendcounts[], const size_t sdispls[], void *recvbuff,
     const size_t recvcounts[], const size_t rdispls[], ncclDataType_t datatype, ncclComm_t comm,
     partcclStream_t stream)) {
  group_start();
  ncclResult_t result = post_to_all(true, sendbuff, sendcounts, sdispls, datatype, comm, stream);
  if (result == ncclSuccess)
    result = post_to_all(false, recvbuff, recvcounts, rdispls, datatype, comm, stream);
  return group_end_after(result);
}

API(ncclResult_t, ncclAllToAllv,
    (const void *sendbuff, const size_t sendcounts[], const size_t sdispls[], void *recvbuff,
     const size_t recvcounts[], const size_t rdispls[], ncclDataType_t datatype, ncclComm_t comm,
     partcclStream_t stream)) {
  return pncclAlltoAllv(sendbuff, sendcounts, sdispls, recvbuff, recvcounts, rdispls, datatype,
                        comm, stream);
}
