// What a CUDA stream does without a kernel: copies, and operations on flags.
#include "device/cuda/cuda_device.h"

_Static_assert(MAX_FLAGS_PER_LAUNCH < 256, "one batch takes them all");

#if CUDA_VERSION >= 12080
// Only a batch can ask for copy engines. Graphs and the legacy stream take none, and with the
// stream of a green context driver 580 crashes.
static bool takes_batches(const struct queue *queue) {
  return cuda.cuMemcpyBatchAsync && queue->capture == 0 && queue->stream &&
         queue->stream != CU_STREAM_LEGACY && queue->units.green_context == 0;
}

static ncclResult_t copy_as_batch(const struct queue *queue, const struct copy *copies, int count) {
  IN_CONTEXT(cuda_context_for(queue));
  CUdeviceptr to[MAX_COPIES_PER_BATCH];
  CUdeviceptr from[MAX_COPIES_PER_BATCH];
  size_t bytes[MAX_COPIES_PER_BATCH];
  for (int i = 0; i < count; i++) {
    to[i] = (CUdeviceptr)copies[i].to;
    from[i] = (CUdeviceptr)copies[i].from;
    bytes[i] = copies[i].bytes;
  }
  CUmemcpyAttributes manner = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                               .flags = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE};
  size_t first = 0;
  size_t failed = 0;
  return CU(cuMemcpyBatchAsync, to, from, bytes, count, &manner, &first, 1, &failed, queue->stream);
}
#endif

ncclResult_t cuda_copy_by_engines(const struct queue *queue, const struct copy *copies, int count) {
#if CUDA_VERSION >= 12080
  if (takes_batches(queue)) return copy_as_batch(queue, copies, count);
#endif
  for (const struct copy *copy = copies; copy < copies + count; copy++) {
    TRY(queue->device->backend->copy(queue, copy->to, copy->from, copy->bytes));
  }
  return ncclSuccess;
}

static CUstreamBatchMemOpParams translate(struct flag_operation operation) {
  const CUdeviceptr flag = (CUdeviceptr)operation.flag;
  if (operation.action == FLAG_AWAIT) {
    return (CUstreamBatchMemOpParams){.waitValue = {.operation = CU_STREAM_MEM_OP_WAIT_VALUE_64,
                                                    .address = flag,
                                                    .value64 = operation.value,
                                                    .flags = CU_STREAM_WAIT_VALUE_GEQ}};
  }
  // The 32-bit value is the lower half of this one.
  const bool is_whole = operation.action == FLAG_WRITE;
  return (CUstreamBatchMemOpParams){
      .writeValue = {
          .operation = is_whole ? CU_STREAM_MEM_OP_WRITE_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_32,
          .address = flag,
          .value64 = operation.value}};
}

ncclResult_t cuda_operate_flags(const struct queue *queue, const struct flag_operation *operations,
                                int count) {
  IN_CONTEXT(cuda_context_for(queue));
  CUstreamBatchMemOpParams batch[MAX_FLAGS_PER_LAUNCH];
  for (int i = 0; i < count; i++) batch[i] = translate(operations[i]);
  return CU(cuStreamBatchMemOp, queue->stream, count, batch, 0);
}
