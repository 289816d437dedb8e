// The memory that ncclMemAlloc has handed out.
#ifndef PARTCCL_TRANSPORT_ALLOCATIONS_H
#define PARTCCL_TRANSPORT_ALLOCATIONS_H

#include "device/device.h"

struct allocation {
  const struct device *device;
  struct mapping mapping;
  int holders;  // the books are one
};

ncclResult_t allocation_create(const struct device *device, size_t bytes, void **base);
bool allocation_find(const void *address, struct allocation *allocation);
// Takes the allocation that starts at `base` off the books, and holds it. NULL if there is none.
struct allocation *allocation_take(const void *base);
// Keeps the allocation around an address mapped, even if it is taken. NULL if there is none.
struct allocation *allocation_hold(const void *address);
// Frees an allocation that was taken, unless another holds it.
void allocation_let_go(struct allocation *allocation);

#endif
