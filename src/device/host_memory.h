// Host memory that processes share. It has no name, so nothing is left when they are gone.
#ifndef PARTCCL_DEVICE_HOST_MEMORY_H
#define PARTCCL_DEVICE_HOST_MEMORY_H

#include "device/device.h"

// These ignore their `device`. A mapping from `allocate` has its open descriptor as its handle.
extern const struct memory_operations host_memory;

// Zeroed pages, which take a file descriptor only if other processes are to map them.
ncclResult_t host_memory_allocate(size_t bytes, bool for_other_processes, struct mapping *mapping);

#endif
