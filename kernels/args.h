// What the host and the kernels share: launch arguments, and the layout of the memory they use.
#ifndef PARTCCL_KERNELS_ARGS_H
#define PARTCCL_KERNELS_ARGS_H

#include <stdbool.h>
#include <stdint.h>

#include "include/partccl/port.h"

enum {
  MAX_RANKS = PARTCCL_MAX_RANKS,
  MAX_RANKS_PER_LAUNCH = 96,
  MAX_TRANSFERS_PER_LAUNCH = 88,
  MAX_WAITS_PER_LAUNCH = 256,
  RECEIPT_SLOTS = 8,
  MAX_BLOCKS = 512,
  BLOCK_THREADS = 256,
  // Kernels are built so that a compute unit holds this many blocks.
  RESIDENT_BLOCKS_PER_UNIT = 4,
  BANKS = 2,
  HEADER_BYTES = 128,
  // The call counter counts in fractions of a call, so that every block can add its share.
  CALL_FRACTION_BITS = 10,
};

// Signed and unsigned integers share their kernels.
#define FOR_EACH_ELEMENT(X, with) \
  X(with, i8)                     \
  X(with, i32)                    \
  X(with, i64) X(with, f16) X(with, f32) X(with, f64) X(with, bf16) X(with, e4m3) X(with, e5m2)
#define FOR_EACH_KERNEL(X) \
  FOR_EACH_ELEMENT(X, words) FOR_EACH_ELEMENT(X, lines) FOR_EACH_ELEMENT(X, bulk)

#define ENUMERATOR(prefix, name) prefix##_##name,
enum element { FOR_EACH_ELEMENT(ENUMERATOR, ELEMENT) ELEMENT_COUNT };
// Those for lines and for bulk, which is staged, can also go direct.
enum kernel_family { FAMILY_words, FAMILY_lines, FAMILY_bulk, FAMILY_COUNT };

// Those that know no element types, each named partccl_NAME.
#define FOR_EACH_PLAIN_KERNEL(X) X(knock) X(ship) X(await_signals)

// Kernels are numbered in the order of FOR_EACH_KERNEL, and then of FOR_EACH_PLAIN_KERNEL.
enum {
  KERNEL_KNOCK = FAMILY_COUNT * ELEMENT_COUNT,
  KERNEL_SHIP,
  KERNEL_AWAIT_SIGNALS,
  KERNEL_COUNT
};

enum operation {
  OPERATION_SUM,
  OPERATION_PRODUCT,
  OPERATION_MAX,
  OPERATION_MIN,
  OPERATION_AVERAGE,
  OPERATION_SCALED_SUM,
};

enum algorithm {
  ALGORITHM_WORDS,           // one-shot, LL
  ALGORITHM_LINES_ONE_SHOT,  // LL128
  ALGORITHM_LINES_TWO_SHOT,  // LL128
  ALGORITHM_STAGED,
  ALGORITHM_ENGINES,  // staged, with copy engines doing the sending
};

// Scratch slots: one for each bank and source rank, at a stride that no call changes.
struct slots {
  uint32_t offset;
  uint32_t stride;
};

// Offsets into a rank's heap, which starts with its struct heap_state.
struct heap_layout {
  struct slots headers;
  struct slots words;
  struct slots scattered_lines;
  struct slots published_lines;
  struct slots scattered_chunks;
  struct slots published_chunks;
  uint32_t meetings;  // uint64_t[blocks][ranks]
  uint32_t knocks;    // uint64_t[ranks]
  // In one memory the heaps lie this far apart, in falling order of rank. Only rank 0's, which is
  // last, then has the published regions.
  uint32_t spacing;
};

struct heap_state {
  uint64_t calls;          // in units of 2^-CALL_FRACTION_BITS
  uint64_t broken;         // a wait of this rank has been given up
  uint64_t knocks;         // stream waits so far
  uint64_t finished_call;  // 1 + the latest call that went direct, and needs no more stream waits
  struct board *board;
  char *heaps[MAX_RANKS];
  // The shipments that each rank makes to each other, before the latest call by engines and with
  // it.
  uint64_t earlier_shipments;
  uint64_t shipments;
  // In one memory, and only in rank 0's heap: each rank's `calls`, counted as its blocks start.
  uint64_t started_calls[MAX_RANKS];
  uint64_t arrivals[MAX_RANKS];  // counted up by the senders' engines
};

// What all ranks must agree on in a call.
struct signature {
  uint64_t count;
  uint32_t kind;
};

enum fault_kind { FAULT_NONE, FAULT_PEER_GONE, FAULT_MISMATCH, FAULT_STALLED_QUEUE };
enum presence { RANK_PRESENT, RANK_DESTROYED, RANK_ABORTED, RANK_DIED };

struct board_rank {
  uint32_t gate;      // the stream waits for this to be 1
  uint32_t presence;  // enum presence
  uint32_t fault;     // enum fault_kind; written after the fields below
  uint32_t culprit;
  uint64_t counts[2];  // this rank's and the culprit's
  uint32_t kinds[2];
  int32_t engine;  // of the stalled queue
  uint32_t receipts[RECEIPT_SLOTS];
};

// Host memory that all ranks and their kernels see. Kernels read it only after a long wait.
struct board {
  uint32_t failed;
  uint32_t gates_stay_open;
  struct board_rank ranks[MAX_RANKS];
};

// The same on every rank. An algorithm is a series of steps; only a step's start waits for peers.
struct plan {
  struct signature signature;
  uint64_t bytes;
  uint64_t reciprocal;  // the bits of 1 / ranks, in the accumulator's type
  uint64_t direct_slice_bytes;
  uint32_t slot_bytes;  // of user data, in one slot in one round
  uint32_t rounds;
  int32_t steps;
  uint16_t rank_count;
  uint8_t algorithm;
  uint8_t tries_direct;  // `algorithm` runs only if some rank's buffers are out of reach
  uint8_t operation;
  uint8_t is_signed;   // floats are
  uint8_t one_memory;  // all heaps are equally near, so published data is written once
  uint8_t streaming;   // user data does not fit into the cache, and would only push scratch out
  uint8_t lag;         // the steps from staged data being sent to its being used
};

// The host names these slots too, so their banks follow the round and not the call counter.
#define ENGINE_SLOT(plan, region, round, source) \
  ((region).offset +                             \
   (((((round) & ((BANKS * (plan).lag) - 1U)) * (plan).rank_count) + (source)) * (region).stride))

enum reach { REACH_NONE, REACH_SAME_ADDRESS, REACH_BY_VIEWS };

struct rank_call {
  char *heap;
  const char *send;
  char *recv;
  uint64_t scalar;  // its bits, or its address
  uint16_t rank;
  uint16_t first_view;
  uint16_t hold_microseconds;  // for tests
  uint8_t reach;
  uint8_t scalar_is_address;
};

// For `count` more signals from a peer than earlier waits have taken.
struct signal_wait {
  uint16_t peer;
  uint16_t signal;
  uint32_t count;
};

// A rank's buffers at the addresses that one peer has for them.
struct view {
  uint64_t send;
  uint64_t recv;
};

struct launch_head {
  struct plan plan;
  struct heap_layout layout;
  int32_t first_step;
  int32_t end_step;
  // All steps of a sum, with no rank held, and in one round unless it is staged.
  bool is_usual;
};

// A kernel's last act is to write this, unless the word is NULL.
struct receipt {
  uint32_t *word;
  uint32_t number;
};

// Transfers that go the same way: through one queue, or by stores to one peer.
struct consignment {
  uint8_t first;
  uint8_t count;
  int8_t queue;  // or PARTCCL_NO_QUEUE
};

// Row y of partccl_ship's grid sends consignments[y].
struct shipment {
  partcclPort_t *port;
  struct receipt receipt;  // for a grid of one row
  bool drains;             // the kernel lasts until the engines are done
  struct consignment consignments[MAX_TRANSFERS_PER_LAUNCH];
  partcclTransfer_t transfers[MAX_TRANSFERS_PER_LAUNCH];
};

struct signal_waits {
  struct rank_call call;
  uint64_t *received;  // as in partcclPort_t
  uint64_t *taken;     // likewise, by earlier waits
  struct receipt receipt;
  int32_t count;
  struct signal_wait waits[MAX_WAITS_PER_LAUNCH];
};

// Row y of the grid runs calls[y]. Views lie past the last call in use.
struct launch_args {
  struct launch_head head;
  union {
    struct rank_call calls[MAX_RANKS_PER_LAUNCH];
    struct view views[MAX_RANKS_PER_LAUNCH * sizeof(struct rank_call) / sizeof(struct view)];
    struct shipment shipment;
    struct signal_waits signals;
  };
};

// partccl_survey sets one of these bytes for each compute unit that it runs on.
enum { SURVEY_UNITS = 512 };

#endif
