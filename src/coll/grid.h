// How many blocks a rank may launch. All must be resident at once, since they wait for each other.
#ifndef PARTCCL_COLL_GRID_H
#define PARTCCL_COLL_GRID_H

#include "coll/task.h"

// Sets the task's blocks. Where the crew shares a GPU, call it under the crew's mutex.
ncclResult_t grid_size(struct task *task);

#endif
