// A child that is forked without exec gets no share in its parent's communicators. It could
// otherwise keep their sockets answering, and their memory allocated, after the parent's death.
#ifndef PARTCCL_CORE_FORK_H
#define PARTCCL_CORE_FORK_H

#include <pthread.h>

// Differs between a process and each of its forked descendants.
extern unsigned fork_generation;

// No thread forks between these. Take no lock, log nothing and wait for nothing in between.
void fork_hold_off(void);
void fork_allow(void);

// Makes a call that gives a descriptor or -1, and never waits. Children close the descriptor.
#define PRIVATE_DESCRIPTOR(call) (fork_hold_off(), fork_allow_without(call))
int fork_allow_without(int descriptor);
// Likewise for one that a GPU's runtime has made, and makes it close-on-exec.
void descriptor_adopt(int descriptor);
// The only way to close one. It takes others too, ignores -1, and keeps errno.
void descriptor_close(int descriptor);

// Defines a function that runs in each child, to forget what belongs to the parent's threads.
#define IN_FORKED_CHILD(name)                                      \
  static void name(void);                                          \
  __attribute__((constructor)) static void register_##name(void) { \
    pthread_atfork(NULL, NULL, name);                              \
  }                                                                \
  static void name(void)

#endif
