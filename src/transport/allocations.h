// The memory that ncclMemAlloc has handed out.
#ifndef PARTCCL_TRANSPORT_ALLOCATIONS_H
#define PARTCCL_TRANSPORT_ALLOCATIONS_H

#include "device/device.h"

struct allocation {
  const struct device *device;
  struct mapping mapping;
};

ncclResult_t allocation_create(const struct device *device, size_t bytes, void **base);
bool allocation_find(const void *address, struct allocation *allocation);
// Takes the allocation that starts at `base` off the books. Its memory stays mapped.
bool allocation_take(const void *base, struct allocation *allocation);

#endif
