// A call's wait for the stage, which lasts while any process is stopped.
#ifndef PARTCCL_COLL_STAGE_WAIT_H
#define PARTCCL_COLL_STAGE_WAIT_H

#include "coll/task.h"

// For tasks that kernels will run. None of those can report a loss yet, so the wait does.
ncclResult_t tasks_require_stage(struct task *const *tasks, int count);

#endif
