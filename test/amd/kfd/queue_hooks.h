// How a model of the SDMA engines learns of the stand-in driver's queues.
#ifndef PARTCCL_TEST_AMD_KFD_QUEUE_HOOKS_H
#define PARTCCL_TEST_AMD_KFD_QUEUE_HOOKS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// It stays at one address, and its pointers stay valid, until the second hook has returned.
struct kfd_sdma_queue {
  int node;             // in KFD's topology, where the CPUs come first
  int engine;           // within the partition
  int physical_engine;  // within the package
  int slot;
  uint32_t *ring;
  uint32_t ring_bytes;
  uint64_t *read_pointer;
  uint64_t *write_pointer;
  uint64_t *doorbell;        // the driver's view of the word, not the program's address for it
  uint32_t doorbell_offset;  // in bytes, within the doorbell area
};

// Both are optional. They run in the thread that called the driver, and must not call it.
void kfd_sdma_queue_created(const struct kfd_sdma_queue *queue);
void kfd_sdma_queue_destroyed(const struct kfd_sdma_queue *queue);

#ifdef __cplusplus
}
#endif

#endif
