// The board: host memory that all ranks and their kernels see. Kernels turn to it only after a long
// wait, or where a step costs a turn on the GPU anyway.
#ifndef PARTCCL_KERNELS_BOARD_LAYOUT_H
#define PARTCCL_KERNELS_BOARD_LAYOUT_H

#include <stdint.h>

#include "include/partccl/port.h"

enum { MAX_RANKS = PARTCCL_MAX_RANKS, RECEIPT_SLOTS = 8, RECENT_CALLS = 64 };

// What all ranks must agree on in a call.
struct signature {
  uint64_t count;
  uint32_t kind;
};

// The kinds of calls that have one peer. Collectives have others. The count is in bytes, but a
// wait's is in signals. A signal is a put of none.
enum { SIGNATURE_SEND = 0x40, SIGNATURE_RECV, SIGNATURE_PUT, SIGNATURE_WAIT };

enum fault_kind { FAULT_NONE, FAULT_PEER_GONE, FAULT_MISMATCH, FAULT_STALLED_QUEUE };
// Kernels take a revoked rank for one that has left, but it can still split or shrink.
enum presence { RANK_PRESENT, RANK_DESTROYED, RANK_ABORTED, RANK_DIED, RANK_REVOKED };

struct board_rank {
  uint32_t gate;          // the stream waits for this to be 1
  uint32_t message_gate;  // likewise, in Send and Recv
  uint32_t presence;      // enum presence
  uint32_t fault;         // enum fault_kind; written after the fields below
  uint32_t culprit;
  uint64_t counts[2];  // this rank's and the culprit's
  uint32_t kinds[2];
  int32_t engine;  // of the stalled queue
  uint32_t receipts[RECEIPT_SLOTS];
};

struct board {
  uint32_t failed;
  uint32_t gates_stay_open;
  uint32_t round;            // the host moves it on, and kernels stamp their wait notes with it
  uint32_t history_request;  // when the host changes it, waiting kernels copy all histories here
  uint32_t history_served;   // the latest request that one has finished
  uint32_t padding[3];
  struct board_rank ranks[MAX_RANKS];
};

// A call that has started. It is all zeros if there has been none.
struct call_record {
  uint64_t count;
  uint32_t kind;    // with one peer: plus that times PEER_IN_KIND, and likewise a signal's index
  uint32_t number;  // the lower half of the count of the rank's collectives before it
};

enum { PEER_IN_KIND = 0x100, SIGNAL_IN_KIND = 0x10000 };

// Kernels keep it in their rank's heap, so it has replays too. It ends at the first failure.
struct history {
  struct call_record collectives[RECENT_CALLS];  // at their number % RECENT_CALLS
  struct call_record messages[RECENT_CALLS];     // likewise, by the count below
  uint64_t message_count;
  uint64_t padding;
};

enum wait_sort { WAIT_COLLECTIVE, WAIT_RECV, WAIT_SEND, WAIT_SIGNAL, WAIT_SORTS };

// A spinning kernel renews its notes every few milliseconds, and never clears them. A stream that
// waits at a gate has notes with ROUND_AT_GATE instead, which hold while that gate is closed; for a
// collective, one with the rank itself as the peer. A note with the round 0 is void.
struct wait_note {
  uint64_t amount;  // a message's bytes, or a signal's index
  uint32_t place;   // changes as the rank advances. In a collective: its launch's first number
  uint32_t round;
};

#define ROUND_AT_GATE UINT32_MAX

// Behind the struct board lie a history for each rank, notes[rank][peer][WAIT_SORTS], the
// uses[rank][PARTCCL_MAX_QUEUES] of copy queues, and the marks[rank][RECENT_CALLS] that streams
// leave when they replay a call by copies.
#define BOARD_HISTORY(on, rank) ((struct history *)((on) + 1) + (rank))
#define BOARD_NOTES(on, ranks, rank, peer) \
  ((struct wait_note *)BOARD_HISTORY(on, ranks) + ((((rank) * (ranks)) + (peer)) * WAIT_SORTS))
#define BOARD_QUEUE_USES(on, ranks, rank) \
  ((partcclQueueUse_t *)BOARD_NOTES(on, ranks, ranks, 0) + ((size_t)(rank) * PARTCCL_MAX_QUEUES))
#define BOARD_REPLAY_MARKS(on, ranks, rank) \
  ((uint64_t *)BOARD_QUEUE_USES(on, ranks, ranks) + ((size_t)(rank) * RECENT_CALLS))
#define BOARD_BYTES_IN_USE(ranks)                                                            \
  (sizeof(struct board) + (sizeof(struct history) * (ranks)) +                               \
   (sizeof(struct wait_note) * WAIT_SORTS * (ranks) * (ranks)) +                             \
   (((sizeof(partcclQueueUse_t) * PARTCCL_MAX_QUEUES) + (sizeof(uint64_t) * RECENT_CALLS)) * \
    (ranks)))

#endif
