#include "device/flags.h"

#include <string.h>

ncclResult_t operate_flags_in_kernel(const struct queue *queue,
                                     const struct flag_operation *operations, int count) {
  const size_t bytes = count * sizeof *operations;
  struct kernel_launch launch = {
      .kernel = KERNEL_FLAGS,
      .blocks = 1,
      .calls = 1,
      .used_bytes = offsetof(struct launch_args, flags.operations) + bytes,
      .args.flags.count = count};
  memcpy(launch.args.flags.operations, operations, bytes);
  return queue->device->backend->launch(queue, &launch);
}
