#include "wires.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "fuzz.h"

struct wires wires = {.far_end = -1};

static int open_pair(int *far_end) {
  int ends[2] = {-1, -1};
  CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
  *far_end = ends[1];
  return ends[0];
}

void wires_send(int socket, const void *data, size_t bytes) {
  send(socket, data, bytes, MSG_NOSIGNAL);
}

int wires_call(void) {
  if (send(wires.far_end, "", 1, MSG_NOSIGNAL) != 1) return -1;
  return open_pair(&wires.caller);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
int __real_clock_gettime(clockid_t clock, struct timespec *now);
int __real_epoll_wait(int poller, struct epoll_event *events, int count, int milliseconds);
FILE *__real_fopen(const char *path, const char *mode);
int __real_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found);
int __real_poll(struct pollfd *entries, nfds_t count, int milliseconds);

int __wrap_socket(void) {
  if (wires.far_end >= 0) close(wires.far_end);
  return open_pair(&wires.far_end);
}

int __wrap_bind(void) {
  return 0;
}

int __wrap_listen(void) {
  return 0;
}

int __wrap_connect(void) {
  return 0;
}

int __wrap_accept4(int listener) {
  char ring = 0;
  CHECK(read(listener, &ring, 1) == 1);
  const int caller = wires.caller;
  wires.caller = -1;
  return caller;
}

int __wrap_poll(struct pollfd *entries, nfds_t count, int milliseconds) {
  const int ready = __real_poll(entries, count, 0);
  if (ready != 0 || milliseconds == 0) return ready;
  wires.when_idle();
  return __real_poll(entries, count, 0);
}

int __wrap_epoll_wait(int poller, struct epoll_event *events, int count) {
  const int ready = __real_epoll_wait(poller, events, count, 0);
  if (ready == 0) wires.when_idle();
  return ready;
}

// libFuzzer reads only the other clock.
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
  if (clock != CLOCK_MONOTONIC) return __real_clock_gettime(clock, now);
  *now = (struct timespec){.tv_sec = 1 + wires.skipped_seconds};
  return 0;
}

int __wrap_getentropy(void *data, size_t bytes) {
  memset(data, 0, bytes);
  return 0;
}

int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found) {
  struct addrinfo numeric = *hints;
  numeric.ai_flags |= AI_NUMERICHOST;
  return __real_getaddrinfo(host, port, &numeric, found);
}

FILE *__wrap_fopen(const char *path, const char *mode) {
  if (!wires.conf_file.chars) return __real_fopen(path, mode);
  return fmemopen((char *)wires.conf_file.chars, wires.conf_file.length, "r");
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
