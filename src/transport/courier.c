#include "transport/courier.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/fork.h"

// A process that cannot accept for this long turns its peers away, rather than keep them waiting.
enum { ACCEPT_RETRY_MILLISECONDS = 10, ACCEPT_ATTEMPTS = 25 };

struct envelope {
  uint64_t key[2];
  struct parcel parcel;
};

union descriptor_space {
  struct cmsghdr header;
  char bytes[CMSG_SPACE(sizeof(int))];
};

void ticket_discard(const struct ticket *ticket) {
  descriptor_close(ticket->descriptor);
}

static int give_up(int socket) {
  descriptor_close(socket);
  return -1;
}

static int open_socket(void) {
  return PRIVATE_DESCRIPTOR(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// An abstract name, so that no file is left behind.
static struct sockaddr_un socket_name(const struct courier_address *address, socklen_t *length) {
  struct sockaddr_un name = {.sun_family = AF_UNIX};
  *length =
      offsetof(struct sockaddr_un, sun_path) + 1 +
      snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "partccl-%016" PRIx64, address->name);
  return name;
}

// Another user could take the name of a process that has gone.
static bool is_own_user(int connection) {
  struct ucred peer;
  socklen_t length = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) return false;
  errno = EACCES;
  return peer.uid == geteuid();
}

static bool send_envelope(int connection, const uint64_t key[2], const struct parcel *parcel) {
  struct envelope envelope = {{key[0], key[1]}, *parcel};
  struct iovec content = {&envelope, sizeof envelope};
  struct msghdr message = {.msg_iov = &content, .msg_iovlen = 1};
  union descriptor_space space = {0};
  if (parcel->ticket.descriptor >= 0) {
    space.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(space.bytes + CMSG_LEN(0), &parcel->ticket.descriptor, sizeof(int));
    message.msg_control = &space;
    message.msg_controllen = sizeof space;
  }
  return TEMP_FAILURE_RETRY(sendmsg(connection, &message, MSG_NOSIGNAL)) >= 0;
}

static bool receive_envelope(int connection, struct envelope *envelope) {
  struct iovec content = {envelope, sizeof *envelope};
  union descriptor_space space = {0};
  struct msghdr message = {.msg_iov = &content,
                           .msg_iovlen = 1,
                           .msg_control = &space,
                           .msg_controllen = CMSG_LEN(sizeof(int))};
  struct parcel *parcel = &envelope->parcel;
  fork_hold_off();
  const ssize_t bytes = recvmsg(connection, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  int descriptor = -1;
  if (space.header.cmsg_type == SCM_RIGHTS && space.header.cmsg_len == CMSG_LEN(sizeof(int))) {
    memcpy(&descriptor, space.bytes + CMSG_LEN(0), sizeof(int));
  }
  parcel->ticket.descriptor = fork_allow_without(descriptor);
  if (bytes < 0) return false;
  parcel->lost_descriptor = (message.msg_flags & MSG_CTRUNC) != 0 && descriptor < 0;
  parcel->refusal[sizeof parcel->refusal - 1] = '\0';
  if (bytes == sizeof *envelope && (message.msg_flags & MSG_TRUNC) == 0) return true;
  descriptor_close(descriptor);
  errno = ECONNRESET;
  return false;
}

static bool watch(const struct courier *courier, int socket) {
  struct epoll_event input = {.events = EPOLLIN};
  return epoll_ctl(courier->poller, EPOLL_CTL_ADD, socket, &input) == 0;
}

// Closing would not do, while a child that is just starting has a copy.
static void unwatch(const struct courier *courier, int socket) {
  epoll_ctl(courier->poller, EPOLL_CTL_DEL, socket, NULL);
}

static int start_listening(const struct courier *courier) {
  socklen_t length = 0;
  const struct sockaddr_un name = socket_name(&courier->address, &length);
  const int listener = open_socket();
  if (listener < 0 || bind(listener, (const struct sockaddr *)&name, length) != 0 ||
      listen(listener, SOMAXCONN) != 0 || !watch(courier, listener)) {
    return give_up(listener);
  }
  return listener;
}

bool courier_open(struct courier *courier, const struct courier_address *address) {
  *courier = (struct courier){*address, .listener = -1};
  courier->poller = PRIVATE_DESCRIPTOR(epoll_create1(EPOLL_CLOEXEC));
  if (courier->poller >= 0) courier->listener = start_listening(courier);
  if (courier->listener < 0) descriptor_close(courier->poller);
  return courier->listener >= 0;
}

void courier_close(struct courier *courier) {
  while (courier->waiting_count > 0) descriptor_close(courier->waiting[--courier->waiting_count]);
  descriptor_close(courier->listener);
  descriptor_close(courier->poller);
}

// False if it has turned away all that were in the listener's queue.
static bool try_accepting_later(struct courier *courier) {
  poll(NULL, 0, ACCEPT_RETRY_MILLISECONDS);
  if (++courier->failed_accepts < ACCEPT_ATTEMPTS) return true;
  unwatch(courier, courier->listener);
  courier->listener = give_up(courier->listener);
  courier->failed_accepts = 0;
  return false;
}

static bool accept_one(struct courier *courier) {
  if (courier->listener < 0) courier->listener = start_listening(courier);
  if (courier->listener < 0 || courier->waiting_count > MAX_SILENT_CONNECTIONS) return true;
  if (poll(&(struct pollfd){courier->listener, POLLIN, 0}, 1, 0) != 1) return true;
  const int connection = PRIVATE_DESCRIPTOR(accept4(courier->listener, NULL, NULL, SOCK_CLOEXEC));
  if (connection < 0) return try_accepting_later(courier);
  courier->failed_accepts = 0;
  if (!is_own_user(connection)) {
    descriptor_close(connection);
    return true;
  }
  // Unwatched, it only waits longer.
  watch(courier, connection);
  courier->waiting[courier->waiting_count++] = connection;
  // What the oldest has sent can still be read. If that is nothing, its sender will try again.
  if (courier->waiting_count > MAX_SILENT_CONNECTIONS) shutdown(courier->waiting[0], SHUT_RD);
  return true;
}

static int stop_waiting_for(struct courier *courier, int index) {
  int *place = &courier->waiting[index];
  const int connection = *place;
  memmove(place, place + 1, (--courier->waiting_count - index) * sizeof *place);
  unwatch(courier, connection);
  return connection;
}

static bool has_key(const struct envelope *envelope, const uint64_t key[2]) {
  return ((envelope->key[0] ^ key[0]) | (envelope->key[1] ^ key[1])) == 0;
}

int courier_take(struct courier *courier, struct parcel *request) {
  if (!accept_one(courier)) {
    errno = ENOBUFS;
    return -1;
  }
  for (int i = 0; i < courier->waiting_count;) {
    struct envelope envelope = {0};
    const bool has_come = receive_envelope(courier->waiting[i], &envelope);
    const bool is_shut = i == 0 && courier->waiting_count > MAX_SILENT_CONNECTIONS;
    if (!has_come && errno == EAGAIN && !is_shut) {
      i++;
      continue;
    }
    const int connection = stop_waiting_for(courier, i);
    if (has_come && has_key(&envelope, courier->address.key)) {
      *request = envelope.parcel;
      return connection;
    }
    if (has_come) ticket_discard(&envelope.parcel.ticket);
    descriptor_close(connection);
  }
  errno = EAGAIN;
  return -1;
}

void courier_reply(int connection, const struct parcel *reply) {
  static const uint64_t no_key[2] = {0};
  send_envelope(connection, no_key, reply);
}

int courier_request(const struct courier_address *peer, const struct parcel *request) {
  socklen_t length = 0;
  const struct sockaddr_un name = socket_name(peer, &length);
  const int connection = open_socket();
  if (connection < 0 || connect(connection, (const struct sockaddr *)&name, length) != 0 ||
      !is_own_user(connection)) {
    return give_up(connection);
  }
  if (send_envelope(connection, peer->key, request)) return connection;
  if (errno == EPIPE || errno == ECONNRESET) errno = EAGAIN;
  return give_up(connection);
}

bool courier_await_reply(int connection, int milliseconds, struct parcel *reply) {
  poll(&(struct pollfd){connection, POLLIN, 0}, 1, milliseconds);
  struct envelope envelope = {0};
  if (!receive_envelope(connection, &envelope)) return false;
  *reply = envelope.parcel;
  return true;
}
