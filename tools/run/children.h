// Sees to it that nothing which this process started survives it, not even a daemon.
#ifndef PARTCCL_TOOLS_RUN_CHILDREN_H
#define PARTCCL_TOOLS_RUN_CHILDREN_H

#include <stdbool.h>
#include <sys/types.h>

#define ALL_CHILDREN ((pid_t)(-1))

// From here on, descendants that lose their parent become this process's children.
void children_adopt(void);

// Whether the child, or all of them, ended in time. `wait_status` may be NULL.
bool children_await(pid_t child, int seconds, int *wait_status);

// Whether all have ended.
bool children_kill(void);

#endif
