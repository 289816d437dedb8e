// Render nodes, and the functions of libdrm that the thunk calls on them.
#include <amdgpu.h>
#include <amdgpu_drm.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xf86drm.h>

#include "driver.h"

// Like libdrm, it keeps the first file that it was given for a device, for all who ask later.
struct amdgpu_device {
  int file;
};

static struct amdgpu_device devices[MAX_NODES];

// Each opening is a file of its own, which starts with the node's number.
int open_render_node(int minor) {
  for (int id = 0; id < machine()->node_count; id++) {
    const struct node *node = &machine()->nodes[id];
    if (!node->gpu_id || node->denied || node->render_minor != minor) continue;
    const int file = create_device_file("render");
    if (pwrite(file, &id, sizeof id, 0) != sizeof id) give_up("cannot write a render node: %m");
    return file;
  }
  errno = ENOENT;
  return -1;
}

int drmOpenRender(int minor) {
  return open_render_node(minor);
}

int drmClose(int fd) {
  return close(fd);
}

int amdgpu_device_initialize(int fd, uint32_t *major_version, uint32_t *minor_version,
                             amdgpu_device_handle *device_handle) {
  int id = 0;
  if (pread(fd, &id, sizeof id, 0) != sizeof id) return -EBADF;
  pthread_mutex_lock(&driver_mutex);
  if (devices[id].file == 0) devices[id].file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  pthread_mutex_unlock(&driver_mutex);
  *major_version = 3;
  *minor_version = 59;
  *device_handle = &devices[id];
  return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device_handle) {
  (void)device_handle;
  return 0;
}

int amdgpu_device_get_fd(amdgpu_device_handle device_handle) {
  return device_handle->file;
}

const char *amdgpu_get_marketing_name(amdgpu_device_handle dev) {
  (void)dev;
  return machine()->product->name;
}

int amdgpu_query_gpu_info(amdgpu_device_handle dev, struct amdgpu_gpu_info *info) {
  (void)dev;
  *info = (struct amdgpu_gpu_info){.family_id = AMDGPU_FAMILY_AI, .gpu_counter_freq = 100000};
  return 0;
}
