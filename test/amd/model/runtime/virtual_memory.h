// hipMemAllocationProp as ROCm 6 and 7 lay it out; older headers order it differently.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_VIRTUAL_MEMORY_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_VIRTUAL_MEMORY_H

#include "runtime/call.h"

struct AllocationProperties {
  hipMemAllocationType type;
  hipMemAllocationHandleType handle_type;
  hipMemLocation location;
  void *windows_metadata;
  unsigned flags;
};

#endif
