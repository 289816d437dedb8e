// The collective operations.
#include "api/collective_call.h"
#include "rccl/extras.h"

// Takes the arguments that all have from the function's parameters.
#define START(kind, ...)                                                \
  collective_call_start(&(struct collective_call){.function = API_NAME, \
                                                  .collective = (kind), \
                                                  .send = sendbuff,     \
                                                  .recv = recvbuff,     \
                                                  .type = datatype,     \
                                                  .comm = comm,         \
                                                  .stream = stream,     \
                                                  __VA_ARGS__})

API(ncclResult_t, ncclAllReduce,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
     ncclComm_t comm, partcclStream_t stream)) {
  return START(COLLECTIVE_ALL_REDUCE, .count = count, .op = op);
}

API(ncclResult_t, ncclAllReduceConfig,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
     ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_ALL_REDUCE, .count = count, .op = op, .config = config);
}

API(ncclResult_t, ncclReduce,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
     int root, ncclComm_t comm, partcclStream_t stream)) {
  return START(COLLECTIVE_REDUCE, .count = count, .op = op, .root = root);
}

API(ncclResult_t, ncclReduceConfig,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
     int root, ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_REDUCE, .count = count, .op = op, .root = root, .config = config);
}

API(ncclResult_t, ncclReduceScatter,
    (const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
     ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream)) {
  return START(COLLECTIVE_REDUCE_SCATTER, .count = recvcount, .op = op);
}

API(ncclResult_t, ncclReduceScatterConfig,
    (const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
     ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_REDUCE_SCATTER, .count = recvcount, .op = op, .config = config);
}

API(ncclResult_t, ncclBroadcast,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
     ncclComm_t comm, partcclStream_t stream)) {
  return START(COLLECTIVE_BROADCAST, .count = count, .root = root);
}

API(ncclResult_t, ncclBroadcastConfig,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
     ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_BROADCAST, .count = count, .root = root, .config = config);
}

API(ncclResult_t, ncclAllGather,
    (const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
     ncclComm_t comm, partcclStream_t stream)) {
  return START(COLLECTIVE_ALL_GATHER, .count = sendcount);
}

API(ncclResult_t, ncclAllGatherConfig,
    (const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
     ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_ALL_GATHER, .count = sendcount, .config = config);
}

API(ncclResult_t, ncclAlltoAll,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
     partcclStream_t stream)) {
  return START(COLLECTIVE_ALL_TO_ALL, .count = count);
}

API(ncclResult_t, ncclAlltoAllConfig,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
     partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_ALL_TO_ALL, .count = count, .config = config);
}

API(ncclResult_t, ncclGather,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
     ncclComm_t comm, partcclStream_t stream)) {
  return START(COLLECTIVE_GATHER, .count = count, .root = root);
}

API(ncclResult_t, ncclGatherConfig,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
     ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_GATHER, .count = count, .root = root, .config = config);
}

API(ncclResult_t, ncclScatter,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
     ncclComm_t comm, partcclStream_t stream)) {
  return START(COLLECTIVE_SCATTER, .count = count, .root = root);
}

API(ncclResult_t, ncclScatterConfig,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
     ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config)) {
  return START(COLLECTIVE_SCATTER, .count = count, .root = root, .config = config);
}

API(ncclResult_t, ncclBcast,
    (void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
     partcclStream_t stream)) {
  return pncclBroadcast(buff, buff, count, datatype, root, comm, stream);
}

API(ncclResult_t, ncclAllToAll,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclComm_t comm,
     partcclStream_t stream)) {
  return START(COLLECTIVE_ALL_TO_ALL, .count = count);
}

API(ncclResult_t, ncclAllReduceWithBias,
    (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
     ncclComm_t comm, partcclStream_t stream, const void *acc)) {
  if (!acc && count > 0)
    return group_note(FAIL(ncclInvalidArgument, "%s: the bias is NULL", API_NAME));
  return START(COLLECTIVE_ALL_REDUCE, .count = count, .op = op, .bias = acc);
}

API(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t * simInfo)) {
  const bool is_set_up =
      !simInfo || (simInfo->size >= sizeof *simInfo && simInfo->magic == PARTCCL_SIM_INFO_MAGIC);
  if (!is_set_up) {
    return group_end_after(
        FAIL(ncclInvalidArgument,
             "the simulation's info was not set up with NCCL_SIM_INFO_INITIALIZER"));
  }
  float unwanted = 0;
  return group_simulate(simInfo ? &simInfo->estimatedTime : &unwanted);
}
