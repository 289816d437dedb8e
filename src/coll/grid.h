// How many blocks a rank's kernel gets, so that all ranks' kernels are resident together.
#ifndef PARTCCL_COLL_GRID_H
#define PARTCCL_COLL_GRID_H

#include "coll/task.h"

// Sets the task's room. Where siblings share a GPU, the caller holds the crew's mutex.
ncclResult_t grid_find_room(struct task *task);
int grid_blocks(const struct task *task, bool hopes_for_direct);
// The blocks that may wait for any time, as they leave half of the units to other work.
int grid_idle_blocks(const struct task *task);
// Whether a collective's launch of this many blocks would keep other work off the GPU while it
// waits for peers.
bool grid_needs_usher(const struct task *task, int blocks);

#endif
