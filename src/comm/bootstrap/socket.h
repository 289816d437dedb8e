// Non-blocking streams with deadlines. Functions return 0 or an errno value, and log nothing.
// Forked children keep none of them, and Unix sockets connect only processes of one user.
#ifndef PARTCCL_COMM_BOOTSTRAP_SOCKET_H
#define PARTCCL_COMM_BOOTSTRAP_SOCKET_H

#include <stddef.h>
#include <stdint.h>

#include "comm/bootstrap/address.h"

// Deadlines are times of clock_microseconds. One that has passed gives ETIME, unless there is no
// need to wait.
#define NO_DEADLINE INT64_MAX
#define MICROSECONDS_PER_SECOND INT64_C(1000000)

// 0 seconds give NO_DEADLINE.
int64_t deadline_in(int64_t seconds);
// The time left, as poll takes it.
int deadline_milliseconds(int64_t deadline);

// Fills in the port, if that was 0.
int socket_listen(union address *address, int *listener);
// EAGAIN if nobody is waiting.
int socket_accept(int listener, int *socket);
int socket_connect(const union address *address, int64_t deadline, int *socket);

int socket_send(int socket, const void *data, size_t bytes, int64_t deadline);
int socket_await_input(int socket, int64_t deadline);
// Takes what has come, and adds it to `received`. EAGAIN until that reaches `bytes`, and ECONNRESET
// if the other end has closed.
int socket_receive_some(int socket, void *data, size_t bytes, size_t *received);
// Ends the connection even if a child that has only just begun still has a copy. Accepts -1.
void socket_close(int socket);

#endif
