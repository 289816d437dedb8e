// The one place where helper threads are created.
#ifndef PARTCCL_CORE_THREAD_H
#define PARTCCL_CORE_THREAD_H

#include <pthread.h>

#include "nccl.h"

// Starts a joinable thread named "partccl-ROLE", with all signals blocked.
ncclResult_t thread_start(pthread_t *thread, const char *role, void *(*run)(void *),
                          void *argument);

// Guards small process-wide state, and is safe across fork. Take no other lock and log nothing
// while holding it.
void process_lock(void);
void process_unlock(void);

#endif
