#include "core/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

// Linux's default ceiling for RLIMIT_NOFILE.
enum { MAX_DESCRIPTORS = 1 << 20 };

unsigned fork_generation;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned char private_bits[MAX_DESCRIPTORS / CHAR_BIT];
static int private_end;

void fork_hold_off(void) {
  pthread_mutex_lock(&mutex);
}

void fork_allow(void) {
  pthread_mutex_unlock(&mutex);
}

static unsigned bit_of(int descriptor) {
  return 1U << (descriptor % CHAR_BIT);
}

int fork_allow_without(int descriptor) {
  if (descriptor >= 0 && descriptor < MAX_DESCRIPTORS) {
    private_bits[descriptor / CHAR_BIT] |= bit_of(descriptor);
    if (descriptor >= private_end) private_end = descriptor + 1;
  }
  fork_allow();
  return descriptor;
}

void descriptor_adopt(int descriptor) {
  fcntl(PRIVATE_DESCRIPTOR(descriptor), F_SETFD, FD_CLOEXEC);
}

void descriptor_close(int descriptor) {
  if (descriptor < 0) return;
  const int callers_errno = errno;
  fork_hold_off();
  if (descriptor < private_end) private_bits[descriptor / CHAR_BIT] &= ~bit_of(descriptor);
  close(descriptor);
  fork_allow();
  errno = callers_errno;
}

static void disinherit(void) {
  fork_generation++;
  fork_allow();
  for (int descriptor = 0; descriptor < private_end; descriptor++) {
    if (private_bits[descriptor / CHAR_BIT] & bit_of(descriptor)) descriptor_close(descriptor);
  }
}

// Registering before anyone else makes fork take this lock after those under which it is taken.
__attribute__((constructor(101))) static void hold_descriptors_across_fork(void) {
  pthread_atfork(fork_hold_off, fork_allow, disinherit);
}
