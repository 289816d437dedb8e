// Takes over the C library's functions for the driver's paths, and passes the rest on.
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "driver.h"
#include "sysfs.h"

#define KFD_DEVICE "/dev/kfd"
#define RENDER_DEVICE "/dev/dri/renderD"

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

// The C library's names for the parameters are reserved ones.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

int open(const char *path, int flags, ...) {
  if (strcmp(path, KFD_DEVICE) == 0) return fcntl(kfd_file(), F_DUPFD_CLOEXEC, 0);
  if (strncmp(path, RENDER_DEVICE, strlen(RENDER_DEVICE)) == 0) {
    return open_render_node((int)strtol(path + strlen(RENDER_DEVICE), NULL, 10));
  }
  va_list arguments;
  va_start(arguments, flags);
  const bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);
  return REAL(open)(path, flags, mode);
}

int access(const char *path, int mode) {
  return strcmp(path, KFD_DEVICE) == 0 ? 0 : REAL(access)(path, mode);
}

int ioctl(int file, unsigned long request, ...) {
  va_list arguments;
  va_start(arguments, request);
  void *argument = va_arg(arguments, void *);
  va_end(arguments);
  if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE || !is_same_file(file, kfd_file())) {
    return REAL(ioctl)(file, request, argument);
  }
  const int error = driver_request(request, argument);
  if (error == 0) return 0;
  errno = error;
  return -1;
}

FILE *fopen(const char *path, const char *mode) {
  FILE *file = NULL;
  return sysfs_open(path, &file) ? file : REAL(fopen)(path, mode);
}

// The one directory that is listed is that of the nodes.
static _Thread_local struct {
  int next;
  struct dirent entry;
} listing;

DIR *opendir(const char *path) {
  if (strcmp(path, TOPOLOGY_DIRECTORY "nodes") != 0) return REAL(opendir)(path);
  listing.next = 0;
  return (DIR *)&listing;
}

struct dirent *readdir(DIR *directory) {
  if (directory != (DIR *)&listing) return REAL(readdir)(directory);
  if (listing.next == machine()->node_count) return NULL;
  listing.entry.d_type = DT_DIR;
  snprintf(listing.entry.d_name, sizeof listing.entry.d_name, "%d", listing.next++);
  return &listing.entry;
}

int closedir(DIR *directory) {
  return directory == (DIR *)&listing ? 0 : REAL(closedir)(directory);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
