// The one place where helper threads are created.
#ifndef PARTCCL_CORE_THREAD_H
#define PARTCCL_CORE_THREAD_H

#include <pthread.h>

#include "nccl.h"

// Starts a joinable thread named "partccl-ROLE", with all signals blocked.
ncclResult_t thread_start(pthread_t *thread, const char *role, void *(*run)(void *), void *argument);

#endif
