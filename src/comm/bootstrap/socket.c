#include "comm/bootstrap/socket.h"

#include <errno.h>
#include <limits.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/fork.h"

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

int64_t deadline_in(int64_t seconds) {
  return seconds == 0 ? NO_DEADLINE : clock_microseconds() + (seconds * MICROSECONDS_PER_SECOND);
}

int deadline_milliseconds(int64_t deadline) {
  if (deadline == NO_DEADLINE) return -1;
  const int64_t left = (deadline - clock_microseconds() + 999) / 1000;
  if (left < 0) return 0;
  return left < INT_MAX ? (int)left : INT_MAX;
}

static int wait_for(int socket, short events, int64_t deadline) {
  struct pollfd entry = {.fd = socket, .events = events};
  for (;;) {
    const int ready = poll(&entry, 1, deadline_milliseconds(deadline));
    if (ready > 0) return 0;
    if (ready < 0 && errno != EINTR) return errno;
    if (clock_microseconds() >= deadline) return ETIME;
  }
}

// Accepted sockets inherit the options. Reuse lets the next root take the same port at once.
static int open_socket(const union address *address) {
  const int opened =
      PRIVATE_DESCRIPTOR(socket(address->any.sa_family, SOCK_STREAM | SOCKET_FLAGS, 0));
  if (opened < 0) return -1;
  const int on = 1;
  setsockopt(opened, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(opened, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return opened;
}

static int keep_unless(int error, int opened, int *socket) {
  if (error == 0) {
    *socket = opened;
  } else {
    descriptor_close(opened);
  }
  return error;
}

int socket_listen(union address *address, int *listener) {
  const int opened = open_socket(address);
  if (opened < 0) return errno;
  socklen_t bytes = address_bytes(address);
  const bool listening = bind(opened, &address->any, bytes) == 0 && listen(opened, INT_MAX) == 0 &&
                         getsockname(opened, &address->any, &bytes) == 0;
  return keep_unless(listening ? 0 : errno, opened, listener);
}

// Anyone can see a Unix socket's name, and take it once it is free. TCP does not tell the user.
static int check_user(int socket) {
  struct ucred peer = {.uid = (uid_t)-1};
  int family = AF_UNSPEC;
  socklen_t bytes = sizeof family;
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &bytes);
  if (family != AF_UNIX) return 0;
  bytes = sizeof peer;
  getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &bytes);
  return peer.uid == geteuid() ? 0 : EACCES;
}

int socket_accept(int listener, int *socket) {
  const int opened = PRIVATE_DESCRIPTOR(accept4(listener, NULL, NULL, SOCKET_FLAGS));
  return opened < 0 ? errno : keep_unless(check_user(opened), opened, socket);
}

// TCP does this when nobody listens on a local port that it then picks as the source.
static bool connected_to_itself(int socket, const union address *address) {
  union address own;
  socklen_t bytes = sizeof own;
  return !address_is_local(address) && getsockname(socket, &own.any, &bytes) == 0 &&
         memcmp(&own, address, bytes) == 0;
}

static int finish_connecting(int socket, const union address *address, int64_t deadline) {
  if (connect(socket, &address->any, address_bytes(address)) != 0 && errno != EINPROGRESS) {
    return errno;
  }
  int error = wait_for(socket, POLLOUT, deadline);
  socklen_t bytes = sizeof error;
  if (error == 0) getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &bytes);
  if (error != 0) return error;
  return connected_to_itself(socket, address) ? ECONNREFUSED : check_user(socket);
}

int socket_connect(const union address *address, int64_t deadline, int *socket) {
  const int opened = open_socket(address);
  if (opened < 0) return errno;
  return keep_unless(finish_connecting(opened, address, deadline), opened, socket);
}

int socket_send(int socket, const void *data, size_t bytes, int64_t deadline) {
  size_t sent = 0;
  while (sent < bytes) {
    const ssize_t count = send(socket, (const char *)data + sent, bytes - sent, MSG_NOSIGNAL);
    if (count >= 0) {
      sent += (size_t)count;
      continue;
    }
    const int error = errno == EAGAIN ? wait_for(socket, POLLOUT, deadline) : errno;
    if (error != 0) return error;
  }
  return 0;
}

int socket_await_input(int socket, int64_t deadline) {
  return wait_for(socket, POLLIN, deadline);
}

int socket_receive_some(int socket, void *data, size_t bytes, size_t *received) {
  while (*received < bytes) {
    const ssize_t count = recv(socket, (char *)data + *received, bytes - *received, 0);
    if (count <= 0) return count == 0 ? ECONNRESET : errno;
    *received += (size_t)count;
  }
  return 0;
}

void socket_close(int socket) {
  if (socket < 0) return;
  shutdown(socket, SHUT_RDWR);
  descriptor_close(socket);
}
