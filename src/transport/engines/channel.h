// The flags by which one rank's stream passes messages to another's, a piece at a time. They are
// in host memory, behind the board, and all zero between messages.
#ifndef PARTCCL_TRANSPORT_ENGINES_CHANNEL_H
#define PARTCCL_TRANSPORT_ENGINES_CHANNEL_H

#include <stddef.h>
#include <stdint.h>

// Streams write its lower half, and wait for the whole to be at least some 32-bit value. So the
// host ends all waits for good by raising the upper half.
union channel_flag {
  uint64_t whole;
  struct {
    uint32_t value;
    uint32_t is_void;
  } halves;
};

struct channel {
  // The receiver raises these when the inbox is free, and the sender lowers them.
  union channel_flag room;
  union channel_flag rest;
  // The sender raises it when the piece is in the inbox, and the receiver lowers it.
  union channel_flag full;
  // For the watch: 1 + the size of the message that an end may be waiting in. Index 1 sends.
  uint64_t notices[2];

  // The host's alone.
  int32_t idle_rounds[2];  // of each notice
  // Within a process, the sends issued less the receives. Index 1 counts captured ones.
  int64_t unmatched[2];
};

static inline struct channel *channel_between(struct channel *all, int rank_count, int source,
                                              int destination) {
  return &all[(source * rank_count) + destination];
}

static inline char *host_inbox_between(char *all, size_t inbox_bytes, int rank_count, int source,
                                       int destination) {
  return all + (inbox_bytes * ((source * rank_count) + destination));
}

#endif
