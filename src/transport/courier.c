#include "transport/courier.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/clock.h"

enum { REQUEST_PATIENCE_MICROSECONDS = 5000000, CONNECT_PATIENCE_SECONDS = 2 };

struct envelope {
  uint64_t key[2];
  struct parcel parcel;
};

union descriptor_space {
  struct cmsghdr header;
  char bytes[CMSG_SPACE(sizeof(int))];
};

void ticket_discard(const struct ticket *ticket) {
  if (ticket->descriptor >= 0) close(ticket->descriptor);
}

static int give_up(int socket) {
  const int error = errno;
  close(socket);
  errno = error;
  return -1;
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
  return TEMP_FAILURE_RETRY(sendmsg(connection, &message, MSG_NOSIGNAL)) == sizeof envelope;
}

static bool await_input(int connection, int64_t deadline) {
  for (int64_t left = deadline - clock_microseconds();; left = deadline - clock_microseconds()) {
    struct pollfd input = {connection, POLLIN, 0};
    if (poll(&input, 1, left > 0 ? (int)(left / 1000) + 1 : 0) > 0) return true;
    errno = ETIMEDOUT;
    if (left <= 0) return false;
  }
}

static bool receive_envelope(int connection, int64_t deadline, struct envelope *envelope) {
  if (!await_input(connection, deadline)) return false;
  struct iovec content = {envelope, sizeof *envelope};
  union descriptor_space space = {0};
  struct msghdr message = {.msg_iov = &content,
                           .msg_iovlen = 1,
                           .msg_control = &space,
                           .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t bytes = recvmsg(connection, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (bytes < 0) return false;
  struct ticket *ticket = &envelope->parcel.ticket;
  ticket->descriptor = -1;
  if (space.header.cmsg_type == SCM_RIGHTS && space.header.cmsg_len == CMSG_LEN(sizeof(int))) {
    memcpy(&ticket->descriptor, space.bytes + CMSG_LEN(0), sizeof(int));
  }
  if (bytes == sizeof *envelope && (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) == 0) return true;
  ticket_discard(ticket);
  errno = message.msg_flags & MSG_CTRUNC ? EMFILE : ECONNRESET;
  return false;
}

int courier_listen(const struct courier_address *own) {
  socklen_t length = 0;
  const struct sockaddr_un name = socket_name(own, &length);
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (listener < 0) return -1;
  if (bind(listener, (const struct sockaddr *)&name, length) != 0 ||
      listen(listener, SOMAXCONN) != 0) {
    return give_up(listener);
  }
  return listener;
}

int courier_accept(int listener, const struct courier_address *own, struct parcel *request) {
  const int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
  if (connection < 0) return -1;
  struct envelope envelope = {0};
  if (!is_own_user(connection) ||
      !receive_envelope(connection, clock_microseconds() + REQUEST_PATIENCE_MICROSECONDS,
                        &envelope)) {
    return give_up(connection);
  }
  if (((envelope.key[0] ^ own->key[0]) | (envelope.key[1] ^ own->key[1])) != 0) {
    ticket_discard(&envelope.parcel.ticket);
    errno = EACCES;
    return give_up(connection);
  }
  *request = envelope.parcel;
  return connection;
}

int courier_request(const struct courier_address *peer, const struct parcel *request) {
  socklen_t length = 0;
  const struct sockaddr_un name = socket_name(peer, &length);
  const int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connection < 0) return -1;
  // A stopped peer's backlog can fill up.
  const struct timeval patience = {CONNECT_PATIENCE_SECONDS, 0};
  setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (TEMP_FAILURE_RETRY(connect(connection, (const struct sockaddr *)&name, length)) != 0 ||
      !is_own_user(connection) || !send_envelope(connection, peer->key, request)) {
    return give_up(connection);
  }
  return connection;
}

void courier_reply(int connection, const struct parcel *reply) {
  static const uint64_t no_key[2] = {0};
  send_envelope(connection, no_key, reply);
}

bool courier_await_reply(int connection, int64_t deadline_microseconds, struct parcel *reply) {
  if (connection < 0) return false;
  struct envelope envelope = {0};
  if (!receive_envelope(connection, deadline_microseconds, &envelope)) {
    give_up(connection);
    return false;
  }
  close(connection);
  *reply = envelope.parcel;
  return true;
}
