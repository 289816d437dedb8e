#include "api/collective_call.h"

#include "api/call_config.h"
#include "coll/copies.h"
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

ncclResult_t check_call_size(size_t count, int slices, ncclDataType_t type) {
  TRY(check_data_type(type));
  if (count <= MAX_CALL_BYTES && count * slices * data_types[type].bytes <= MAX_CALL_BYTES)
    return ncclSuccess;
  return FAIL(ncclInvalidArgument, "%zu elements of %s%s are more than a call's %d GiB", count,
              data_types[type].name, slices > 1 ? " for each rank" : "",
              (int)(MAX_CALL_BYTES >> 30));
}

// nccl-tests times AlltoAll with one buffer for both, and does not look at the result.
static ncclResult_t check_overlap(const struct task *task) {
  const struct plan *plan = &task->schedule.plan;
  const uint64_t recv_bytes = plan_buffer_bytes(plan, RECV_SLICED);
  if (task->bias && buffers_overlap(task->bias, recv_bytes, task->recv, recv_bytes)) {
    return FAIL(ncclInvalidArgument, "the bias at %p overlaps the receive buffer", task->bias);
  }
  if (!task->send || !task->recv || plan->collective == COLLECTIVE_ALL_TO_ALL ||
      !buffers_overlap(task->send, plan_buffer_bytes(plan, SEND_SLICED), task->recv, recv_bytes)) {
    return ncclSuccess;
  }
  const int rank = task->seat->rank;
  if ((uintptr_t)task->send + plan_slice_start(plan, SEND_SLICED, rank) ==
      (uintptr_t)task->recv + plan_slice_start(plan, RECV_SLICED, rank)) {
    return ncclSuccess;
  }
  return FAIL(ncclInvalidArgument, "the buffers %p and %p overlap, but %s", task->send, task->recv,
              HAS_FLOW(*plan, SEND_SLICED | RECV_SLICED)
                  ? "the smaller is not this rank's slice of the larger"
                  : "are not the same");
}

// A buffer that the rank does not use may be anything.
static ncclResult_t take_buffers(const struct collective_call *call, struct task *task) {
  const bool sends = IS_SOURCE(*call, task->seat->rank);
  const bool receives = IS_TARGET(*call, task->seat->rank);
  if ((sends && !call->send) || (receives && !call->recv)) {
    return FAIL(ncclInvalidArgument, "the %s buffer is NULL",
                sends && !call->send ? "send" : "receive");
  }
  task->send = sends ? call->send : NULL;
  task->recv = receives ? call->recv : NULL;
  task->bias = call->bias;
  return check_overlap(task);
}

static ncclResult_t apply_config(const struct collective_call *call, struct task *task) {
  const struct seat_options *options = &task->seat->options;
  struct call_config config;
  TRY(call_config_read(call->config, &config));
  const bool lowers_max = config.max_blocks > 0 && config.max_blocks < options->max_blocks;
  task->max_blocks = lowers_max ? config.max_blocks : options->max_blocks;
  task->min_blocks = config.min_blocks > 0 ? config.min_blocks : options->min_blocks;
  task->by_copies = copies_are_chosen(task->seat, ONLY_MOVES(*call),
                                      config.sets_policy ? &config.wants_engines : NULL);
  task->launch_event = config.launch_event;
  if (!task->launch_event || task->seat->device->backend->streams) return ncclSuccess;
  return FAIL(ncclInvalidArgument, "the launch event must be NULL on the CPU back end");
}

static ncclResult_t describe(const struct collective_call *call, struct task *task) {
  struct ncclComm *comm = call->comm;
  const struct crew *crew = comm->seat->crew;
  struct device *device = comm->seat->device;
  struct request request = {call->count, call->type, OPERATION_SUM, call->collective, call->root};
  TRY(check_call_size(
      call->count, HAS_FLOW(*call, SEND_SLICED | RECV_SLICED) ? comm->rank_count : 1, call->type));
  if (call->root < 0 || call->root >= comm->rank_count) {
    return FAIL(ncclInvalidArgument, "the root, %d, is not among %d ranks", call->root,
                comm->rank_count);
  }
  TRY(resolve_operator(comm, call->op, &request, task));
  TRY(apply_config(call, task));
  if (call->count > 0) {
    plan_collective(&crew->shape, &crew->scratch, &request, &task->schedule);
    TRY(take_buffers(call, task));
  }
  TRY(comm_check_usable(comm));
  return device->backend->resolve_stream(device, call->stream, &task->queue);
}

static bool has_work(const struct collective_call *call, const struct task *task) {
  const bool changes_nothing = call->comm->rank_count == 1 && task->send == task->recv &&
                               task->schedule.plan.operation != OPERATION_SCALED_SUM && !task->bias;
  return call->count > 0 && !changes_nothing;
}

ncclResult_t collective_call_start(const struct collective_call *call) {
  struct ncclComm *comm = call->comm;
  TRY(group_note(comm_acquire(comm, call->function)));
  INFO(SUBSYS_COLL,
       "%s: sendbuff %p recvbuff %p count %zu datatype %d op %d root %d comm %p [nranks=%d] stream "
       "%p",
       collective_name(call->collective), call->send, call->recv, call->count, (int)call->type,
       (int)call->op, call->root, (void *)comm, comm->rank_count, call->stream);
  struct task task = {.seat = comm->seat};
  ncclResult_t result = describe(call, &task);
  if (result == ncclSuccess && has_work(call, &task))
    return group_note(calls_add_task(group_calls(), comm, &task));
  if (result == ncclSuccess && task.launch_event)
    result = task.queue.device->backend->streams->record_foreign(&task.queue, task.launch_event);
  comm_release(comm);
  return group_note(result);
}
