// Fills in a kernel's arguments.
#ifndef PARTCCL_COLL_ARGUMENTS_H
#define PARTCCL_COLL_ARGUMENTS_H

#include "coll/task.h"

// The task's kernel and plan, for one row of one block, and all steps.
void arguments_begin(struct kernel_launch *launch, const struct task *task);
// For one collective of ranks that share a launch.
void arguments_fill(struct kernel_launch *launch, struct task *const *tasks, int count);
// Gives a buffer's address in each process, if all peers can reach it.
bool arguments_locate(const struct task *task, const void *buffer, size_t bytes,
                      uint64_t *addresses);

#endif
