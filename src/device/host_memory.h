// Host memory that processes share. It has no name, so nothing is left when they are gone.
#ifndef PARTCCL_DEVICE_HOST_MEMORY_H
#define PARTCCL_DEVICE_HOST_MEMORY_H

#include "device/device.h"

// These ignore their `device`. A mapping from `allocate` has its open descriptor as its handle.
extern const struct memory_operations host_memory;

#endif
