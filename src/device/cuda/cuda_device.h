// What the files of the CUDA back end share.
#ifndef PARTCCL_DEVICE_CUDA_CUDA_DEVICE_H
#define PARTCCL_DEVICE_CUDA_CUDA_DEVICE_H

#include <pthread.h>

#include "device/cuda/driver.h"

struct cuda_device {
  struct device common;
  CUfunction kernels[KERNEL_COUNT];
  bool kernels_await_predecessor;
  int greatest_priority;
  CUstream own_stream;

  pthread_mutex_t survey_mutex;
  CUfunction survey_kernel;
  uint8_t *survey_marks;  // pinned
  bool survey_is_stuck;
  struct surveyed *_Atomic surveyed;
};

static inline const struct cuda_device *as_cuda(const struct device *device) {
  return (const struct cuda_device *)device;
}

// For calls that need some context to be current, whatever the stream.
static inline CUcontext cuda_context_for(const struct queue *queue) {
  return queue->context ? queue->context : queue->device->context;
}

extern const struct memory_operations cuda_memory;
extern const struct stream_operations cuda_streams;
extern const struct line_operations cuda_lines;

// The nodes that a captured stream's next work will depend on. Its context must be current.
ncclResult_t cuda_capture_tail(const struct queue *queue, const CUgraphNode **nodes, size_t *count);

ncclResult_t cuda_copy_by_engines(const struct queue *queue, const struct copy *copies, int count);
ncclResult_t cuda_operate_flags(const struct queue *queue, const struct flag_operation *operations,
                                int count);
ncclResult_t cuda_green_context_id(CUgreenCtx green, uint64_t *id);
ncclResult_t cuda_green_context_units(struct cuda_device *device, CUgreenCtx green,
                                      struct unit_set *units);

#endif
