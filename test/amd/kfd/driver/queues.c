// Queues: the engines' slots, and where their doorbells are.
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "driver.h"
#include "inspect.h"
#include "queue_hooks.h"

#pragma weak kfd_sdma_queue_created
#pragma weak kfd_sdma_queue_destroyed

enum { MOST_QUEUES = 1024, MOST_ENGINES = 16, QUEUE_TYPE_PINNED_SDMA = 4, NO_ENGINE = -1 };

// In 8-byte doorbells, from Linux's amdgpu_doorbell.h, aqua_vanjaram.c and kfd_priv.h.
enum { DOORBELLS = DOORBELL_AREA_BYTES / 8 };
enum { SDMA_ENGINE_START = 0x100, SDMA_RANGE = 10, MIRROR_OFFSET = 512, FIXED_ODD_SHIFT = 2 };

static struct queue {
  bool exists;
  struct kfd_sdma_queue sdma;  // a compute queue has NO_ENGINE
} queues[MOST_QUEUES];

static int pinned_queues_made[MAX_NODES];
static int unpinned_requests;

// A slot is a lock on one byte of a file, so a process that ends gives its slots back.
static bool lock_slot(const struct kfd_sdma_queue *queue, short type) {
  static int file = -1;
  const char *path = getenv("KFD_STAND_IN_SLOTS");
  if (!path) return true;
  if (file < 0) file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) give_up("cannot open %s: %m", path);
  const int slot = (queue->node * MOST_ENGINES + queue->engine) * SLOTS_PER_ENGINE + queue->slot;
  const struct flock lock = {.l_type = type, .l_start = slot, .l_len = 1};
  return fcntl(file, F_SETLK, &lock) == 0;
}

static bool is_own_slot(const struct kfd_sdma_queue *wanted) {
  for (const struct queue *queue = queues; queue < queues + MOST_QUEUES; queue++) {
    if (queue->exists && queue->sdma.node == wanted->node && queue->sdma.engine == wanted->engine &&
        queue->sdma.slot == wanted->slot) {
      return true;
    }
  }
  return false;
}

// Takes the lowest free slot of the engines from `first` on, which take turns.
static int take_slot(struct kfd_sdma_queue *queue, int first, int engines) {
  for (int i = 0; i < engines * SLOTS_PER_ENGINE; i++) {
    queue->engine = first + i % engines;
    queue->slot = i / engines;
    if (!is_own_slot(queue) && lock_slot(queue, F_WRLCK)) return 0;
  }
  return ENOMEM;
}

// NODE refuses all of that node's pinned queues, and NODE:N all but this process's first N.
static bool is_refused(int node) {
  const char *text = getenv("KFD_STAND_IN_REFUSE");
  char *end = NULL;
  if (!text || strtol(text, &end, 10) != node) return false;
  return *end != ':' || pinned_queues_made[node] >= strtol(end + 1, NULL, 10);
}

static int place(const struct kfd_ioctl_create_queue_args *args, struct kfd_sdma_queue *queue) {
  const struct node *node = &machine()->nodes[queue->node];
  if (args->queue_type != QUEUE_TYPE_PINNED_SDMA) {
    unpinned_requests++;
    return args->queue_type == KFD_IOC_QUEUE_TYPE_SDMA
               ? take_slot(queue, 0, node->host_engines)
               : take_slot(queue, node->host_engines, node->xgmi_engines);
  }
  // sdma_engine_id, which older headers lack, is the field after ctl_stack_size.
  const size_t field = offsetof(struct kfd_ioctl_create_queue_args, ctl_stack_size) / 4 + 1;
  const int engine = (int)((const uint32_t *)args)[field];
  if (engine < 0 || engine >= node->host_engines + node->xgmi_engines) return EINVAL;
  if (is_refused(queue->node)) return ENOMEM;
  const int error = take_slot(queue, engine, 1);
  if (error == 0) pinned_queues_made[queue->node]++;
  return error;
}

static uint64_t *doorbell_area(int node) {
  static uint64_t *areas;
  if (!areas) {
    areas = mmap(NULL, MAX_NODES * DOORBELL_AREA_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED,
                 kfd_file(), 0);
  }
  if (areas == MAP_FAILED) give_up("cannot map the doorbells: %m");
  return areas + node * DOORBELLS;
}

static void give_doorbell(struct kfd_sdma_queue *queue) {
  const struct node *node = &machine()->nodes[queue->node];
  const int engine = node->partition * (node->host_engines + node->xgmi_engines) + queue->engine;
  const int shift = machine()->fixed_driver && engine % 2 == 1 ? FIXED_ODD_SHIFT : 0;
  const int index = SDMA_ENGINE_START + engine * SDMA_RANGE + shift +
                    queue->slot % 2 * MIRROR_OFFSET + queue->slot / 2;
  queue->physical_engine = engine;
  queue->doorbell_offset = index * sizeof(uint64_t);
  queue->doorbell = doorbell_area(queue->node) + index;
  *queue->doorbell = 0;
}

// As kfd_queue_acquire_buffers in Linux.
static bool has_valid_buffers(const struct kfd_ioctl_create_queue_args *args, int node) {
  return __builtin_popcount(args->ring_size) == 1 &&
         is_whole_mapping(node, args->ring_base_address, args->ring_size) &&
         is_whole_mapping(node, args->read_pointer_address, PAGE_BYTES) &&
         is_whole_mapping(node, args->write_pointer_address, PAGE_BYTES);
}

int create_queue(struct kfd_ioctl_create_queue_args *args) {
  struct kfd_sdma_queue queue = {.node = node_of_gpu(args->gpu_id), .engine = NO_ENGINE};
  uint32_t id = 0;
  while (id < MOST_QUEUES && queues[id].exists) id++;
  if (id == MOST_QUEUES) return ENOMEM;
  if (queue.node < 0) return EINVAL;
  if (args->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE &&
      args->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) {
    const int error = has_valid_buffers(args, queue.node) ? place(args, &queue) : EINVAL;
    if (error != 0) return error;
    queue.ring = (uint32_t *)args->ring_base_address;
    queue.ring_bytes = args->ring_size;
    queue.read_pointer = (uint64_t *)args->read_pointer_address;
    queue.write_pointer = (uint64_t *)args->write_pointer_address;
    give_doorbell(&queue);
  }
  queues[id] = (struct queue){true, queue};
  args->queue_id = id;
  args->doorbell_offset = queue.node * DOORBELL_AREA_BYTES + queue.doorbell_offset;
  if (queue.engine != NO_ENGINE && kfd_sdma_queue_created) kfd_sdma_queue_created(&queues[id].sdma);
  return 0;
}

int destroy_queue(struct kfd_ioctl_destroy_queue_args *args) {
  if (args->queue_id >= MOST_QUEUES || !queues[args->queue_id].exists) return EINVAL;
  struct queue *queue = &queues[args->queue_id];
  if (queue->sdma.engine != NO_ENGINE) {
    if (kfd_sdma_queue_destroyed) kfd_sdma_queue_destroyed(&queue->sdma);
    lock_slot(&queue->sdma, F_UNLCK);
  }
  queue->exists = false;
  return 0;
}

bool is_used_by_queue(int node, uint64_t address, uint64_t bytes) {
  for (const struct queue *queue = queues; queue < queues + MOST_QUEUES; queue++) {
    if (queue->exists && queue->sdma.node == node &&
        (uintptr_t)queue->sdma.ring - address < bytes) {
      return true;
    }
  }
  return false;
}

int kfd_unpinned_sdma_requests(void) {
  return unpinned_requests;
}
