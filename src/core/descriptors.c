#include "core/descriptors.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

// Linux's own default limit. Only the pages in use take memory.
enum { MAX_DESCRIPTORS = 1 << 20 };

// Held while a socket is made or closed, so that a fork finds the list true.
static pthread_mutex_t list_mutex = PTHREAD_MUTEX_INITIALIZER;
static bool is_listed[MAX_DESCRIPTORS];
static int list_end;

static void lock_list(void) {
  pthread_mutex_lock(&list_mutex);
}

static void unlock_list(void) {
  pthread_mutex_unlock(&list_mutex);
}

static void close_all_in_child(void) {
  for (int socket = 0; socket < list_end; socket++) {
    if (is_listed[socket]) close(socket);
    is_listed[socket] = false;
  }
  unlock_list();
}

// Registering early makes fork take this lock after those under which sockets are made.
__attribute__((constructor(102))) static void hold_list_across_fork(void) {
  pthread_atfork(lock_list, unlock_list, close_all_in_child);
}

static int list_and_unlock(int socket) {
  if (socket >= MAX_DESCRIPTORS) {
    close(socket);
    socket = -1;
    errno = EMFILE;
  }
  if (socket >= 0) is_listed[socket] = true;
  if (socket >= list_end) list_end = socket + 1;
  unlock_list();
  return socket;
}

int descriptor_open_socket(int family, int type) {
  lock_list();
  return list_and_unlock(socket(family, type | SOCK_CLOEXEC, 0));
}

int descriptor_accept(int listener, int flags) {
  lock_list();
  return list_and_unlock(accept4(listener, NULL, NULL, flags | SOCK_CLOEXEC));
}

void descriptor_close(int socket) {
  if (socket < 0) return;
  lock_list();
  if (is_listed[socket]) {
    // A child that has only just begun still has its copy.
    shutdown(socket, SHUT_RDWR);
    close(socket);
    is_listed[socket] = false;
  }
  unlock_list();
}
