#include "device/host_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "core/error.h"
#include "core/fork.h"

static const uint64_t no_descriptor = UINT64_MAX;

// Anywhere if `place` is NULL. Only the user's own memory goes to forked children.
static void *map_shared(int descriptor, size_t bytes, char *place, enum memory_use use) {
  const int flags = MAP_SHARED | (place ? MAP_FIXED : 0) | (descriptor < 0 ? MAP_ANONYMOUS : 0);
  fork_hold_off();
  void *base = mmap(place, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (base != MAP_FAILED && use != MEMORY_FOR_USER) madvise(base, bytes, MADV_DONTFORK);
  fork_allow();
  return base;
}

static ncclResult_t map(int descriptor, size_t bytes, char *place, enum memory_use use,
                        struct mapping *mapping) {
  void *base = map_shared(descriptor, bytes, place, use);
  if (base == MAP_FAILED) return FAIL_SYSTEM(errno, "cannot map %zu bytes of shared memory", bytes);
  *mapping =
      (struct mapping){base, bytes, place ? MAPPING_SEGMENT : MAPPING_BY_DESCRIPTOR, no_descriptor};
  return ncclSuccess;
}

// Only then can the kernel refuse a page at its first use, which it does with SIGBUS. Otherwise
// pages that are never used should cost nothing.
static bool overcommit_is_strict(void) {
  const int setting = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
  char mode = 0;
  const bool is_strict = setting >= 0 && read(setting, &mode, 1) == 1 && mode == '2';
  descriptor_close(setting);
  return is_strict;
}

static ncclResult_t set_size(int descriptor, size_t bytes) {
  // Going past this limit would raise SIGXFSZ.
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    return FAIL(ncclSystemError,
                "cannot allocate %zu bytes of shared memory, as `ulimit -f` is lower", bytes);
  }
  if (ftruncate(descriptor, (off_t)bytes) != 0 ||
      (overcommit_is_strict() &&
       TEMP_FAILURE_RETRY(fallocate(descriptor, 0, 0, (off_t)bytes)) != 0)) {
    return FAIL_SYSTEM(errno, "cannot allocate %zu bytes of shared memory", bytes);
  }
  return ncclSuccess;
}

static ncclResult_t create(size_t bytes, char *place, enum memory_use use,
                           struct mapping *mapping) {
  const int descriptor = use == MEMORY_FOR_USER
                             ? memfd_create("partccl", MFD_CLOEXEC)
                             : PRIVATE_DESCRIPTOR(memfd_create("partccl", MFD_CLOEXEC));
  if (descriptor < 0) return FAIL_SYSTEM(errno, "cannot create shared memory");
  ncclResult_t result = set_size(descriptor, bytes);
  if (result == ncclSuccess) result = map(descriptor, bytes, place, use, mapping);
  if (result == ncclSuccess) {
    mapping->handle = descriptor;
  } else {
    descriptor_close(descriptor);
  }
  return result;
}

static ncclResult_t allocate_segment(const struct device *device, size_t bytes, char *place,
                                     struct mapping *mapping) {
  (void)device;
  return create(bytes, place, MEMORY_FOR_SCRATCH, mapping);
}

static ncclResult_t allocate(const struct device *device, size_t bytes, enum memory_use use,
                             struct mapping *mapping) {
  (void)device;
  return create(bytes, NULL, use, mapping);
}

// Anywhere if `place` is NULL.
static void *map_nothing(char *place, size_t bytes) {
  return mmap(place, bytes, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place ? MAP_FIXED : 0), -1, 0);
}

static void release(const struct device *device, const struct mapping *mapping) {
  (void)device;
  // A hole could be taken by another thread before the reservation is released.
  if (mapping->kind == MAPPING_SEGMENT) {
    map_nothing(mapping->base, mapping->bytes);
  } else {
    munmap(mapping->base, mapping->bytes);
  }
  if (mapping->handle != no_descriptor) descriptor_close((int)mapping->handle);
}

ncclResult_t host_memory_allocate(size_t bytes, bool for_other_processes, struct mapping *mapping) {
  if (for_other_processes) return allocate_segment(NULL, bytes, NULL, mapping);
  void *base = map_shared(-1, bytes, NULL, MEMORY_FOR_SCRATCH);
  if (base == MAP_FAILED) return FAIL_SYSTEM(errno, "cannot allocate %zu bytes", bytes);
  *mapping = (struct mapping){base, bytes, MAPPING_PLAIN, no_descriptor};
  return ncclSuccess;
}

// Memory from malloc or the stack is private for good.
static bool find(const struct device *device, const void *address, struct mapping *mapping) {
  (void)device;
  (void)address;
  (void)mapping;
  return false;
}

static bool export_ticket(const struct device *device, const struct mapping *mapping,
                          struct ticket *ticket) {
  (void)device;
  *ticket = (struct ticket){
      .bytes = mapping->bytes,
      .descriptor = PRIVATE_DESCRIPTOR(fcntl((int)mapping->handle, F_DUPFD_CLOEXEC, 0))};
  return ticket->descriptor >= 0;
}

static ncclResult_t import_ticket(const struct device *device, const struct ticket *ticket,
                                  struct mapping *mapping) {
  (void)device;
  return map(ticket->descriptor, ticket->bytes, NULL, MEMORY_FOR_SCRATCH, mapping);
}

static bool grant(const struct device *device, const struct device *owner,
                  const struct mapping *mapping) {
  (void)mapping;
  return device == owner;
}

static ncclResult_t upload(const struct device *device, void *to, const void *from, size_t bytes) {
  (void)device;
  memcpy(to, from, bytes);
  return ncclSuccess;
}

static ncclResult_t pin(const struct device *device, void *host, size_t bytes, void **on_device) {
  (void)device;
  (void)bytes;
  *on_device = host;
  return ncclSuccess;
}

static void unpin(const struct device *device, void *host) {
  (void)device;
  (void)host;
}

static ncclResult_t reserve(const struct device *device, size_t bytes, struct mapping *mapping) {
  (void)device;
  void *base = map_nothing(NULL, bytes);
  if (base == MAP_FAILED) return FAIL_SYSTEM(errno, "cannot reserve %zu bytes of addresses", bytes);
  *mapping = (struct mapping){base, bytes, MAPPING_RESERVED, no_descriptor};
  return ncclSuccess;
}

static ncclResult_t import_segment(const struct device *device, const struct ticket *ticket,
                                   char *place, struct mapping *mapping) {
  (void)device;
  return map(ticket->descriptor, ticket->bytes, place, MEMORY_FOR_SCRATCH, mapping);
}

const struct memory_operations host_memory = {
    allocate, release, find,  export_ticket, import_ticket,  grant,
    upload,   pin,     unpin, reserve,       import_segment, allocate_segment};
