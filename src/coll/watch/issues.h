// Enters a rank's launches into its log on the bulletin.
#ifndef PARTCCL_COLL_WATCH_ISSUES_H
#define PARTCCL_COLL_WATCH_ISSUES_H

#include "coll/task.h"

// Before the launch, so that a rank never dies with more done than its log says.
void issues_log(const struct task *task);

#endif
