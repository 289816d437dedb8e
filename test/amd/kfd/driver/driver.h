// The parts of the stand-in driver. A request returns 0 or an errno, and runs under one lock.
#ifndef PARTCCL_TEST_AMD_KFD_DRIVER_H
#define PARTCCL_TEST_AMD_KFD_DRIVER_H

#include <linux/kfd_ioctl.h>
#include <pthread.h>

#include "machine.h"

enum { PAGE_BYTES = 4096, DOORBELL_AREA_BYTES = 8192 };

extern pthread_mutex_t driver_mutex;

// A device file is a sparse file in memory, so that mmap needs no stand-in.
int create_device_file(const char *name);
bool is_same_file(int a, int b);
// The process's one /dev/kfd. It starts with each node's doorbell area.
int kfd_file(void);
int driver_request(unsigned long request, void *arguments);

int open_render_node(int minor);

int acquire_vm(struct kfd_ioctl_acquire_vm_args *args);
int allocate_memory(struct kfd_ioctl_alloc_memory_of_gpu_args *args);
int free_memory(struct kfd_ioctl_free_memory_of_gpu_args *args);
int map_memory(struct kfd_ioctl_map_memory_to_gpu_args *args);
int unmap_memory(struct kfd_ioctl_unmap_memory_from_gpu_args *args);
// Whether the address is in an allocation of just that size, which is mapped on the node.
bool is_whole_mapping(int node, uint64_t address, uint64_t bytes);

int create_queue(struct kfd_ioctl_create_queue_args *args);
int destroy_queue(struct kfd_ioctl_destroy_queue_args *args);
bool is_used_by_queue(int node, uint64_t address, uint64_t bytes);

int create_event(struct kfd_ioctl_create_event_args *args);
int set_event(uint32_t id, bool signalled);
int destroy_event(uint32_t id);
int wait_events(struct kfd_ioctl_wait_events_args *args);

#endif
