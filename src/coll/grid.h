// How many blocks a rank launches. All must be resident at once, since they wait for each other.
#ifndef PARTCCL_COLL_GRID_H
#define PARTCCL_COLL_GRID_H

#include "coll/task.h"

// Sets the task's room. Where the crew shares a GPU, call it under the crew's mutex.
ncclResult_t grid_find_room(struct task *task);
int grid_blocks(const struct task *task, bool hopes_for_direct);

#endif
