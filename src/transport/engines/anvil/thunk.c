// The module. ROCr keeps its copy of libhsakmt to itself, so this is the process's second. Both
// reach one address space, because libdrm gives both the same file for a render node.
#include "transport/engines/anvil/thunk.h"

#include <hsakmt/hsakmt.h>
#include <stddef.h>

enum { FIRST_KFD_MINOR_WITH_PINNING = 17, WHOLE_ENGINE = 100 };

static HsaSystemProperties system_properties;

// It is never closed, as that would close the render nodes under ROCr.
static const char *start(void) {
  const HSAKMT_STATUS opened = hsaKmtOpenKFD();
  if (opened != HSAKMT_STATUS_SUCCESS && opened != HSAKMT_STATUS_KERNEL_ALREADY_OPENED) {
    return "libhsakmt cannot open /dev/kfd";
  }
  HsaVersionInfo version;
  if (hsaKmtGetVersion(&version) != HSAKMT_STATUS_SUCCESS ||
      (version.KernelInterfaceMajorVersion == 1 &&
       version.KernelInterfaceMinorVersion < FIRST_KFD_MINOR_WITH_PINNING)) {
    return "the amdgpu driver is older than KFD 1.17, and cannot pin a queue to an engine";
  }
  if (hsaKmtAcquireSystemProperties(&system_properties) != HSAKMT_STATUS_SUCCESS) {
    return "libhsakmt cannot join the GPUs' address spaces; ROCr may use another libdrm_amdgpu";
  }
  return NULL;
}

static bool find_node(uint32_t gpu_id, HSAuint32 *node) {
  for (*node = 0; *node < system_properties.NumNodes; ++*node) {
    HsaNodeProperties properties;
    if (hsaKmtGetNodeProperties(*node, &properties) == HSAKMT_STATUS_SUCCESS &&
        properties.KFDGpuID == gpu_id) {
      return true;
    }
  }
  return false;
}

// The driver wants a ring to be one whole allocation.
static void *allocate_ring(HSAuint32 node, uint32_t bytes) {
  const HsaMemFlags flags = {.ui32 = {.NonPaged = 1,
                                      .HostAccess = 1,
                                      .ExecuteAccess = 1,
                                      .Uncached = 1,
                                      .NoNUMABind = 1,
                                      .PageSize = HSA_PAGE_SIZE_4KB}};
  void *ring = NULL;
  if (hsaKmtAllocMemory(node, bytes, flags, &ring) != HSAKMT_STATUS_SUCCESS) return NULL;
  const HsaMemMapFlags plainly = {.Value = 0};
  if (hsaKmtMapMemoryToGPUNodes(ring, bytes, NULL, plainly, 1, &node) == HSAKMT_STATUS_SUCCESS) {
    return ring;
  }
  hsaKmtFreeMemory(ring, bytes);
  return NULL;
}

static void free_ring(void *ring, uint32_t bytes) {
  if (hsaKmtUnmapMemoryToGPU(ring) == HSAKMT_STATUS_SUCCESS) hsaKmtFreeMemory(ring, bytes);
}

// If the driver will not map the doorbells on the GPU, libhsakmt silently maps them for the host.
static bool is_on_gpu(const void *address) {
  HsaPointerInfo info;
  return hsaKmtQueryPointerInfo(address, &info) == HSAKMT_STATUS_SUCCESS && info.NMappedNodes > 0;
}

// libhsakmt puts the two pointers in uncached memory that it maps on the node.
static const char *create_queue(uint32_t gpu_id, int engine, uint32_t ring_bytes,
                                struct thunk_queue *queue) {
  HSAuint32 node = 0;
  if (!find_node(gpu_id, &node)) return "libhsakmt does not see the GPU";
  void *ring = allocate_ring(node, ring_bytes);
  if (!ring) return "there is no memory for a ring that both host and GPU reach";
  HsaQueueResource made = {0};
  if (hsaKmtCreateQueueExt(node, HSA_QUEUE_SDMA_BY_ENG_ID, WHOLE_ENGINE, HSA_QUEUE_PRIORITY_NORMAL,
                           engine, ring, ring_bytes, NULL, &made) != HSAKMT_STATUS_SUCCESS) {
    free_ring(ring, ring_bytes);
    return "the driver refused a queue, as it does when the engine's slots are taken";
  }
  *queue = (struct thunk_queue){.id = made.QueueId,
                                .ring_bytes = ring_bytes,
                                .ring = ring,
                                .read_pointer = (uint64_t *)made.Queue_read_ptr_aql,
                                .write_pointer = (uint64_t *)made.Queue_write_ptr_aql,
                                .doorbell = (uint64_t *)made.Queue_DoorBell_aql,
                                .doorbell_is_on_gpu = is_on_gpu(made.Queue_DoorBell_aql)};
  return NULL;
}

// A queue that would not stop may still read its ring.
static void destroy_queue(const struct thunk_queue *queue) {
  if (hsaKmtDestroyQueue(queue->id) == HSAKMT_STATUS_SUCCESS) {
    free_ring(queue->ring, queue->ring_bytes);
  }
}

const struct thunk partccl_thunk_1 = {start, create_queue, destroy_queue};
