// The one place where helper threads are created.
#ifndef PARTCCL_CORE_THREAD_H
#define PARTCCL_CORE_THREAD_H

#include <pthread.h>

#include "nccl.h"

struct config;

// Takes over how threads are placed. Until then, the first start reads the settings itself.
void threads_configure(const struct config *config);

// Starts a joinable thread named "partccl-ROLE", with all signals blocked. It may run on every CPU
// of each NUMA node on which its creator may run, unless the settings keep the creator's CPUs.
ncclResult_t thread_start(pthread_t *thread, const char *role, void *(*run)(void *),
                          void *argument);
// For a thread that serves a partition's queues: it keeps to the partition's NUMA node, if that is
// among its creator's. `numa_node` is the operating system's index, or -1.
ncclResult_t thread_start_near(pthread_t *thread, const char *role, int numa_node,
                               void *(*run)(void *), void *argument);

// Guards small process-wide state, and is safe across fork. Take no other lock and log nothing
// while holding it.
void process_lock(void);
void process_unlock(void);

#endif
