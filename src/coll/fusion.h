// Brief collectives that follow each other in a group share a launch.
#ifndef PARTCCL_COLL_FUSION_H
#define PARTCCL_COLL_FUSION_H

#include "coll/task.h"

// Appends the next call's tasks to the lists that start at `firsts`, if they may run beside them.
bool fusion_append(struct task *const *firsts, int count, struct task *const *next, int next_count);
// Sets the tasks' length to what all their lists have, and a launch can take.
void fusion_settle_length(struct task *const *tasks, int count);
// Replaces the tasks with the first that were not launched with them. False if there are none.
bool fusion_skip_launched(struct task **tasks, int count);
// As arguments_fill.
void fusion_fill(struct kernel_launch *launch, struct task *const *tasks, int count);

#endif
