// Operations on flags, for runtimes whose streams have none that would do: one thread makes them.
#ifndef PARTCCL_DEVICE_FLAGS_H
#define PARTCCL_DEVICE_FLAGS_H

#include "device/device.h"

ncclResult_t operate_flags_in_kernel(const struct queue *queue,
                                     const struct flag_operation *operations, int count);

#endif
