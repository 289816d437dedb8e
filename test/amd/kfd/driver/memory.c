// Address spaces, allocations, and the GPUs that each is mapped on.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "driver.h"
#include "inspect.h"

struct allocation {
  struct allocation *next;
  uint64_t address;
  uint64_t bytes;
  uint64_t offset;  // in the node's render file, and also the handle
  uint32_t flags;
  int node;
  bool mapped[MAX_NODES];
};

static struct allocation *allocations;
static int render_files[MAX_NODES];
static uint64_t next_offset = MAX_NODES * DOORBELL_AREA_BYTES;

// A process has one address space on a GPU, so a second thunk must present the first one's file.
int acquire_vm(struct kfd_ioctl_acquire_vm_args *args) {
  const int node = node_of_gpu(args->gpu_id);
  if (node < 0) return EINVAL;
  if (render_files[node] == 0) render_files[node] = (int)args->drm_fd;
  return is_same_file(render_files[node], (int)args->drm_fd) ? 0 : EBUSY;
}

int allocate_memory(struct kfd_ioctl_alloc_memory_of_gpu_args *args) {
  const int node = node_of_gpu(args->gpu_id);
  if (node < 0 || args->size == 0) return EINVAL;
  if (render_files[node] == 0) return ENODEV;
  struct allocation *allocation = malloc(sizeof *allocation);
  if (!allocation) return ENOMEM;
  *allocation = (struct allocation){allocations, args->va_addr, args->size, next_offset,
                                    args->flags, node,          {0}};
  allocations = allocation;
  args->handle = args->mmap_offset = next_offset;
  next_offset += (args->size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
  return 0;
}

static struct allocation **find_handle(uint64_t handle) {
  struct allocation **link = &allocations;
  while (*link && (*link)->offset != handle) link = &(*link)->next;
  return link;
}

int free_memory(struct kfd_ioctl_free_memory_of_gpu_args *args) {
  struct allocation **link = find_handle(args->handle);
  struct allocation *allocation = *link;
  if (!allocation) return EINVAL;
  for (int node = 0; node < MAX_NODES; node++) {
    if (allocation->mapped[node]) return EBUSY;
  }
  fallocate(render_files[allocation->node], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            (off_t)allocation->offset, (off_t)allocation->bytes);
  *link = allocation->next;
  free(allocation);
  return 0;
}

static int set_mapped(uint64_t handle, const uint32_t *gpu_ids, uint32_t count, uint32_t *done,
                      bool mapped) {
  struct allocation *allocation = *find_handle(handle);
  if (!allocation) return ENOMEM;
  for (; *done < count; ++*done) {
    const int node = node_of_gpu(gpu_ids[*done]);
    if (node < 0) return EINVAL;
    if (!mapped && is_used_by_queue(node, allocation->address, allocation->bytes)) return EBUSY;
    allocation->mapped[node] = mapped;
  }
  return 0;
}

int map_memory(struct kfd_ioctl_map_memory_to_gpu_args *args) {
  return set_mapped(args->handle, (const uint32_t *)args->device_ids_array_ptr, args->n_devices,
                    &args->n_success, true);
}

int unmap_memory(struct kfd_ioctl_unmap_memory_from_gpu_args *args) {
  return set_mapped(args->handle, (const uint32_t *)args->device_ids_array_ptr, args->n_devices,
                    &args->n_success, false);
}

static const struct allocation *find_mapping(int node, uint64_t address) {
  const struct allocation *found = allocations;
  while (found && !(found->mapped[node] && address - found->address < found->bytes)) {
    found = found->next;
  }
  return found;
}

bool is_whole_mapping(int node, uint64_t address, uint64_t bytes) {
  const struct allocation *found = find_mapping(node, address);
  return found && found->bytes == bytes && address - found->address < PAGE_BYTES;
}

enum kfd_gpu_access kfd_gpu_access(int node, const void *address) {
  const uint32_t uncached = KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED | KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL;
  enum kfd_gpu_access access = KFD_UNMAPPED;
  pthread_mutex_lock(&driver_mutex);
  const struct allocation *found = find_mapping(node, (uintptr_t)address);
  if (found) access = found->flags & uncached ? KFD_UNCACHED : KFD_CACHED;
  pthread_mutex_unlock(&driver_mutex);
  return access;
}

int kfd_allocation_count(void) {
  int count = 0;
  pthread_mutex_lock(&driver_mutex);
  for (const struct allocation *one = allocations; one; one = one->next) count++;
  pthread_mutex_unlock(&driver_mutex);
  return count;
}
