#include "ration.h"

#include <errno.h>
#include <fcntl.h>
#include <hwloc.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

// Relaxed, so that counting hides no race from ThreadSanitizer.
#define ADD(count, amount) atomic_fetch_add_explicit(&(count), (long)(amount), memory_order_relaxed)

static atomic_long first_refused;  // 0 for none
static atomic_long requests;
static atomic_bool lasts;
static atomic_bool only_on_device;
static atomic_bool spares_sockets;
static atomic_bool refused_a_socket;
static const char *_Atomic first_refusal;
static const char *backing_directory;
static atomic_long skipped_seconds;
static atomic_long blocks;
static atomic_long mapped_bytes;

void ration_begin(struct ration ration) {
  requests = 0;
  first_refusal = NULL;
  refused_a_socket = false;
  lasts = ration.lasts;
  only_on_device = ration.only_on_device;
  first_refused = ration.first_refused;
}

void ration_end(void) {
  first_refused = 0;
}

void ration_spare_sockets(bool spares) {
  spares_sockets = spares;
}

long ration_requests(void) {
  return requests;
}

struct refusals ration_refusals(void) {
  return (struct refusals){first_refusal, refused_a_socket};
}

struct account ration_account(void) {
  return (struct account){blocks, mapped_bytes, ration_device_objects()};
}

void ration_skip_second(void) {
  ADD(skipped_seconds, 1);
}

void ration_back_memory_by(const char *directory) {
  backing_directory = directory;
}

bool ration_refuses(const char *function, bool on_device) {
  const long first = first_refused;
  if (first == 0 || (only_on_device && !on_device)) return false;
  const long number = ADD(requests, 1) + 1;
  if (number == first) first_refusal = function;
  return number == first || (number > first && lasts);
}

static bool refuses(const char *function, int error) {
  if (!ration_refuses(function, false)) return false;
  errno = error;
  return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses,misc-use-internal-linkage)
#define REFUSABLE(type, name, parameters, arguments, failure, error)  \
  __typeof__(name) __real_##name;                                     \
  type __wrap_##name parameters {                                     \
    return refuses(#name, error) ? failure : __real_##name arguments; \
  }

REFUSABLE(void *, tsearch, (const void *key, void **root, __compar_fn_t order), (key, root, order),
          NULL, ENOMEM)
REFUSABLE(int, ftruncate, (int file, off_t bytes), (file, bytes), -1, ENOSPC)
REFUSABLE(int, accept4, (int listener, struct sockaddr *name, socklen_t *bytes, int flags),
          (listener, name, bytes, flags), -1, EMFILE)
REFUSABLE(int, eventfd, (unsigned count, int flags), (count, flags), -1, EMFILE)
REFUSABLE(int, epoll_create1, (int flags), (flags), -1, EMFILE)
REFUSABLE(ssize_t, sendmsg, (int socket, const struct msghdr *message, int flags),
          (socket, message, flags), -1, ENOBUFS)
REFUSABLE(FILE *, fopen, (const char *path, const char *mode), (path, mode), NULL, EMFILE)
REFUSABLE(int, getifaddrs, (struct ifaddrs * *list), (list), -1, ENOMEM)
REFUSABLE(int, pthread_create,
          (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *),
           void *argument),
          (thread, attributes, run, argument), EAGAIN, EAGAIN)
REFUSABLE(int, hwloc_topology_init, (hwloc_topology_t * topology), (topology), -1, ENOMEM)
REFUSABLE(hwloc_bitmap_t, hwloc_bitmap_alloc, (void), (), NULL, ENOMEM)

#define REAL(name) __typeof__(name) __real_##name
REAL(malloc);
REAL(calloc);
REAL(realloc);
REAL(reallocarray);
REAL(free);
REAL(mmap);
REAL(munmap);
REAL(memfd_create);
REAL(socket);
REAL(epoll_ctl);
REAL(fcntl);
REAL(recvmsg);
REAL(clock_gettime);
REAL(epoll_wait);

static void *counted(void *block, bool is_new) {
  ADD(blocks, block && is_new);
  return block;
}

void *__wrap_malloc(size_t bytes) {
  return refuses("malloc", ENOMEM) ? NULL : counted(__real_malloc(bytes), true);
}

void *__wrap_calloc(size_t count, size_t bytes) {
  return refuses("calloc", ENOMEM) ? NULL : counted(__real_calloc(count, bytes), true);
}

void *__wrap_realloc(void *old, size_t bytes) {
  return refuses("realloc", ENOMEM) ? NULL : counted(__real_realloc(old, bytes), !old);
}

void *__wrap_reallocarray(void *old, size_t count, size_t bytes) {
  if (refuses("reallocarray", ENOMEM)) return NULL;
  return counted(__real_reallocarray(old, count, bytes), !old);
}

void __wrap_free(void *block) {
  ADD(blocks, block ? -1 : 0);
  __real_free(block);
}

// ThreadSanitizer's. It takes mapping for a write, whose order with a use goes through another
// process. A suppression would start a symbolizer, which is a child with descriptors.
__attribute__((weak)) void AnnotateIgnoreWritesBegin(const char *file, int line);
__attribute__((weak)) void AnnotateIgnoreWritesEnd(const char *file, int line);

// A fixed mapping lies within a reservation, which is counted.
void *__wrap_mmap(void *place, size_t bytes, int access, int flags, int file, off_t offset) {
  if (refuses("mmap", ENOMEM)) return MAP_FAILED;
  if (AnnotateIgnoreWritesBegin) AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
  void *base = __real_mmap(place, bytes, access, flags, file, offset);
  if (AnnotateIgnoreWritesEnd) AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
  if (base != MAP_FAILED && !(flags & MAP_FIXED)) ADD(mapped_bytes, bytes);
  return base;
}

int __wrap_munmap(void *base, size_t bytes) {
  ADD(mapped_bytes, -(long)bytes);
  return __real_munmap(base, bytes);
}

int __wrap_memfd_create(const char *name, unsigned flags) {
  if (backing_directory) return open(backing_directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  return refuses("memfd_create", EMFILE) ? -1 : __real_memfd_create(name, flags);
}

int __wrap_socket(int family, int type, int protocol) {
  if (spares_sockets || !refuses("socket", EMFILE)) return __real_socket(family, type, protocol);
  refused_a_socket = true;
  return -1;
}

int __wrap_epoll_ctl(int poller, int operation, int file, struct epoll_event *event) {
  if (operation == EPOLL_CTL_ADD && refuses("epoll_ctl", ENOSPC)) return -1;
  return __real_epoll_ctl(poller, operation, file, event);
}

int __wrap_fcntl(int file, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  void *argument = va_arg(arguments, void *);
  va_end(arguments);
  if (command == F_DUPFD_CLOEXEC && refuses("F_DUPFD", EMFILE)) return -1;
  if (command == F_SETLK && refuses("F_SETLK", ENOLCK)) return -1;
  return __real_fcntl(file, command, argument);
}

// A process that has no room for a descriptor gets the message without it.
ssize_t __wrap_recvmsg(int socket, struct msghdr *message, int flags) {
  const ssize_t bytes = __real_recvmsg(socket, message, flags);
  struct cmsghdr *rights = bytes > 0 ? CMSG_FIRSTHDR(message) : NULL;
  if (!rights || !refuses("recvmsg", EMFILE)) return bytes;
  int descriptor = -1;
  memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  close(descriptor);
  *rights = (struct cmsghdr){0};
  message->msg_controllen = 0;
  message->msg_flags |= MSG_CTRUNC;
  return bytes;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
  const int result = __real_clock_gettime(clock, time);
  if (clock == CLOCK_MONOTONIC)
    time->tv_sec += atomic_load_explicit(&skipped_seconds, memory_order_relaxed);
  return result;
}

// It wakes early, so that its caller sees the skipped time.
int __wrap_epoll_wait(int poller, struct epoll_event *events, int count, int milliseconds) {
  enum { LONGEST = 20 };
  return __real_epoll_wait(poller, events, count, milliseconds > LONGEST ? LONGEST : milliseconds);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses,misc-use-internal-linkage)
