// /dev/kfd: hands each request to the part that answers it.
#include "driver.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

// 1.17 brought queues pinned to an engine. Debian 12's header is older than two of the requests.
enum { KFD_MINOR_VERSION = 17, RUNTIME_ENABLE = 0x25 };

pthread_mutex_t driver_mutex = PTHREAD_MUTEX_INITIALIZER;
static int kfd;

int create_device_file(const char *name) {
  const int file = memfd_create(name, MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, 1LL << 46) != 0) give_up("cannot create %s: %m", name);
  return file;
}

bool is_same_file(int a, int b) {
  struct stat first;
  struct stat second;
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

static void create_kfd_file(void) {
  kfd = create_device_file("kfd");
}

int kfd_file(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_kfd_file);
  return kfd;
}

static int get_version(struct kfd_ioctl_get_version_args *args) {
  *args = (struct kfd_ioctl_get_version_args){1, KFD_MINOR_VERSION};
  return 0;
}

// As kfd_init_apertures_v9 in Linux.
static int get_apertures(struct kfd_ioctl_get_process_apertures_new_args *args) {
  struct kfd_process_device_apertures *out = (void *)args->kfd_process_device_apertures_ptr;
  uint32_t count = 0;
  for (int id = 0; id < machine()->node_count; id++) {
    const struct node *node = &machine()->nodes[id];
    if (!node->gpu_id || node->denied) continue;
    if (count < args->num_of_nodes) {
      out[count] = (struct kfd_process_device_apertures){.lds_base = 1ULL << 48,
                                                         .lds_limit = 1ULL << 48 | UINT32_MAX,
                                                         .scratch_base = 2ULL << 48,
                                                         .scratch_limit = 2ULL << 48 | UINT32_MAX,
                                                         .gpuvm_base = 1 << 16,
                                                         .gpuvm_limit = (1ULL << 47) - 1,
                                                         .gpu_id = node->gpu_id};
    }
    count++;
  }
  args->num_of_nodes = count;
  return 0;
}

static int get_clock_counters(struct kfd_ioctl_get_clock_counters_args *args) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  args->system_clock_freq = 1000000000;
  args->system_clock_counter = now.tv_sec * args->system_clock_freq + now.tv_nsec;
  args->cpu_clock_counter = args->system_clock_counter;
  args->gpu_clock_counter = args->system_clock_counter / 10;
  return 0;
}

static int set_xnack_mode(struct kfd_ioctl_set_xnack_mode_args *args) {
  if (args->xnack_enabled < 0) args->xnack_enabled = 0;
  return 0;
}

static int get_available_memory(struct kfd_ioctl_get_available_memory_args *args) {
  const int node = node_of_gpu(args->gpu_id);
  if (node < 0) return EINVAL;
  args->available = machine()->product->memory_bytes / 8 * machine()->nodes[node].xccs;
  return 0;
}

// By number alone, as a request's size differs between versions.
static int answer(unsigned number, void *args) {
  switch (number) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
      return get_version(args);
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
      return get_apertures(args);
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS):
      return get_clock_counters(args);
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):
      return set_xnack_mode(args);
    case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY):
      return get_available_memory(args);
    case _IOC_NR(AMDKFD_IOC_ACQUIRE_VM):
      return acquire_vm(args);
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
      return allocate_memory(args);
    case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU):
      return free_memory(args);
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
      return map_memory(args);
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU):
      return unmap_memory(args);
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):
      return create_queue(args);
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE):
      return destroy_queue(args);
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):
      return create_event(args);
    case _IOC_NR(AMDKFD_IOC_DESTROY_EVENT):
      return destroy_event(*(uint32_t *)args);
    case _IOC_NR(AMDKFD_IOC_SET_EVENT):
      return set_event(*(uint32_t *)args, true);
    case _IOC_NR(AMDKFD_IOC_RESET_EVENT):
      return set_event(*(uint32_t *)args, false);
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
      return wait_events(args);
    // These only affect kernels, and none runs.
    case _IOC_NR(AMDKFD_IOC_SET_MEMORY_POLICY):
    case _IOC_NR(AMDKFD_IOC_SET_SCRATCH_BACKING_VA):
    case _IOC_NR(AMDKFD_IOC_SET_TRAP_HANDLER):
    case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
    case _IOC_NR(AMDKFD_IOC_UPDATE_QUEUE):
    case _IOC_NR(AMDKFD_IOC_SVM):
    case RUNTIME_ENABLE:
      return 0;
    default:
      return ENOTTY;
  }
}

int driver_request(unsigned long request, void *arguments) {
  pthread_mutex_lock(&driver_mutex);
  const int error = answer(_IOC_NR(request), arguments);
  pthread_mutex_unlock(&driver_mutex);
  return error;
}
