// The collective operations.
#include "api/api.h"
#include "comm/scaled_sum.h"
#include "core/log.h"

_Static_assert(ncclSum == +OPERATION_SUM && ncclProd == +OPERATION_PRODUCT &&
                   ncclMax == +OPERATION_MAX && ncclMin == +OPERATION_MIN &&
                   ncclAvg == +OPERATION_AVERAGE,
               "the built-in operators keep their numbers");

static ncclResult_t resolve_operator(struct ncclComm *comm, ncclRedOp_t op, struct request *request,
                                     struct task *task) {
  struct scaled_sum sum = {.type = request->type};
  if ((unsigned)op >= ncclNumOps) TRY(scaled_sum_find(comm, op, &sum));
  if (sum.type != request->type) {
    return FAIL(ncclInvalidArgument, "the PreMulSum operator was made for %s, not for %s",
                data_types[sum.type].name, data_types[request->type].name);
  }
  request->operation = (unsigned)op < ncclNumOps ? (enum operation)op : OPERATION_SCALED_SUM;
  task->scalar = sum.scalar;
  task->scalar_is_address = sum.scalar_is_address;
  return ncclSuccess;
}

static ncclResult_t check_buffers(const struct task *task, const struct request *request) {
  const struct data_type *type = &data_types[request->type];
  if (request->count > MAX_CALL_BYTES || request->count * type->bytes > MAX_CALL_BYTES) {
    return FAIL(ncclInvalidArgument, "%zu elements of %s are more than a call's %d GiB",
                (size_t)request->count, type->name, (int)(MAX_CALL_BYTES >> 30));
  }
  if (request->count > 0 && (!task->send || !task->recv)) {
    return FAIL(ncclInvalidArgument, "the %s buffer is NULL", task->send ? "receive" : "send");
  }
  const uintptr_t send = (uintptr_t)task->send;
  const uintptr_t recv = (uintptr_t)task->recv;
  if (send != recv && buffers_overlap(send, recv, request->count * type->bytes)) {
    return FAIL(ncclInvalidArgument, "the buffers %p and %p overlap, but are not the same",
                task->send, task->recv);
  }
  return ncclSuccess;
}

static ncclResult_t describe_call(struct ncclComm *comm, ncclRedOp_t op, void *stream,
                                  struct request *request, struct task *task) {
  task->seat = comm->seat;
  struct device *device = task->seat->device;
  TRY(check_data_type(request->type));
  TRY(resolve_operator(comm, op, request, task));
  TRY(check_buffers(task, request));
  TRY(comm_check_usable(comm));
  return device->backend->resolve_stream(device, stream, &task->queue);
}

static bool has_work(const struct task *task, const struct request *request) {
  const bool alone = task->seat->crew->shape.rank_count == 1;
  return request->count > 0 &&
         !(alone && task->send == task->recv && request->operation != OPERATION_SCALED_SUM);
}

API(ncclResult_t, ncclAllReduce,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
     ncclComm_t comm, partcclStream_t stream)) {
  TRY(group_note(comm_acquire(comm, API_NAME)));
  INFO(SUBSYS_COLL,
       "AllReduce: sendbuff %p recvbuff %p count %zu datatype %d op %d comm %p [nranks=%d] stream "
       "%p",
       sendbuff, recvbuff, count, (int)datatype, (int)op, (void *)comm, comm->rank_count,
       (void *)stream);
  struct request request = {.count = count, .type = datatype};
  struct task task;
  task.send = sendbuff;
  task.recv = recvbuff;
  const ncclResult_t result = describe_call(comm, op, stream, &request, &task);
  if (result != ncclSuccess || !has_work(&task, &request)) {
    comm_release(comm);
    return group_note(result);
  }
  const struct crew *crew = task.seat->crew;
  plan_all_reduce(&crew->shape, &crew->scratch, &request, &task.schedule);
  return group_note(calls_add_task(group_calls(), comm, &task));
}
