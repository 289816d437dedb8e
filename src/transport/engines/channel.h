// The flags by which one rank's stream passes messages to another's, a piece at a time. They are
// in host memory, behind the board. All but `rest` are zero between pieces.
#ifndef PARTCCL_TRANSPORT_ENGINES_CHANNEL_H
#define PARTCCL_TRANSPORT_ENGINES_CHANNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/board_layout.h"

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
  // The receiver sets these when the inbox is free, and the sender lowers the first.
  union channel_flag room;
  union channel_flag rest;
  // The sender raises it when the piece is in the inbox, and the receiver lowers it.
  union channel_flag full;
  // For the watch: the call of an end that may be waiting. Index 1 sends.
  uint64_t notices[2];

  // The host's alone.
  uint32_t sightings[2];    // the notices that the watch has seen
  uint32_t captured_calls;  // in a rank's channel to itself
  // Within a process, the sends issued less the receives. Index 1 counts captured ones.
  int64_t unmatched[2];
};

// A stream writes one word at a time, so a call that only moves data is packed into one, which is
// not 0.
enum { NOTICE_COUNT_BITS = 40, NOTICE_KIND_BITS = 12, NOTICE_RANK_SHIFT = 24 };

static inline uint64_t notice_of_call(struct signature call) {
  const uint64_t kind =
      (call.kind % (1U << NOTICE_KIND_BITS)) | (call.kind >> NOTICE_RANK_SHIFT << NOTICE_KIND_BITS);
  return call.count | (kind << NOTICE_COUNT_BITS);
}

static inline struct signature call_of_notice(uint64_t notice) {
  const uint32_t kind = (uint32_t)(notice >> NOTICE_COUNT_BITS);
  const struct signature call = {
      notice % (UINT64_C(1) << NOTICE_COUNT_BITS),
      (kind % (1U << NOTICE_KIND_BITS)) | (kind >> NOTICE_KIND_BITS << NOTICE_RANK_SHIFT)};
  return call;
}

static inline bool call_is_message(struct signature call) {
  return (uint8_t)call.kind == SIGNATURE_SEND || (uint8_t)call.kind == SIGNATURE_RECV;
}

static inline struct channel *channel_between(struct channel *all, int rank_count, int source,
                                              int destination) {
  return &all[(source * rank_count) + destination];
}

static inline char *host_inbox_between(char *all, size_t inbox_bytes, int rank_count, int source,
                                       int destination) {
  return all + (inbox_bytes * ((source * rank_count) + destination));
}

#endif
