// What tests may ask the stand-in driver about this process.
#ifndef PARTCCL_TEST_AMD_KFD_INSPECT_H
#define PARTCCL_TEST_AMD_KFD_INSPECT_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

enum kfd_gpu_access { KFD_UNMAPPED, KFD_CACHED, KFD_UNCACHED };

// How a kernel on the node would reach the address.
enum kfd_gpu_access kfd_gpu_access(int node, const void *address);
int kfd_allocation_count(void);
// Attempts, whether or not they succeeded.
int kfd_unpinned_sdma_requests(void);

#ifdef __cplusplus
}
#endif

#endif
