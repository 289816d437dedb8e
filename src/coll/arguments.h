// Fills in a kernel's arguments for the tasks that share a launch.
#ifndef PARTCCL_COLL_ARGUMENTS_H
#define PARTCCL_COLL_ARGUMENTS_H

#include "coll/task.h"

// All but the steps. A buffer from ncclMemAlloc may be shared with peers on the way.
void arguments_fill(struct kernel_launch *launch, struct task *const *tasks, int count);

#endif
