// What the host and the kernels share: launch arguments, and the layout of the memory they use.
#ifndef PARTCCL_KERNELS_ARGS_H
#define PARTCCL_KERNELS_ARGS_H

#ifndef __cplusplus
#include <assert.h>
#endif
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/board_layout.h"

enum {
  MAX_RANKS_PER_LAUNCH = 96,
  MAX_TRANSFERS_PER_LAUNCH = 88,
  MAX_WAITS_PER_LAUNCH = 256,
  MAX_FLAGS_PER_LAUNCH = 128,
  MAX_BLOCKS = 512,
  BLOCK_THREADS = 256,
  // Kernels are built so that a compute unit holds this many blocks.
  RESIDENT_BLOCKS_PER_UNIT = 4,
  BANKS = 2,
  // A rank is at most one launch ahead of its peers, so brief calls have two launches' banks.
  MAX_FUSED_CALLS = 32,
  BRIEF_BANKS = 2 * MAX_FUSED_CALLS,
  MAX_FUSED_PER_LAUNCH = 68,  // of all its ranks
  MAX_MESSAGES_PER_LAUNCH = 120,
  MAX_LANE_BLOCKS = 256,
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

// Those that serve all element types, each named partccl_NAME.
#define FOR_EACH_PLAIN_KERNEL(X) \
  X(knock)                       \
  X(ship)                        \
  X(await_signals)               \
  X(move_words) X(move_bulk) X(usher) X(fused) X(combine) X(messages) X(close_gate) X(flags)

// Kernels are numbered in the order of FOR_EACH_KERNEL, and then of FOR_EACH_PLAIN_KERNEL.
enum {
  KERNEL_KNOCK = FAMILY_COUNT * ELEMENT_COUNT,
  KERNEL_SHIP,
  KERNEL_AWAIT_SIGNALS,
  KERNEL_MOVE_WORDS,
  KERNEL_MOVE_BULK,
  KERNEL_USHER,
  KERNEL_FUSED,
  KERNEL_COMBINE,
  KERNEL_MESSAGES,
  KERNEL_CLOSE_GATE,
  KERNEL_FLAGS,
  KERNEL_COUNT
};

// A sliced buffer holds a slice for each rank.
enum flow { FROM_ROOT = 1, TO_ROOT = 2, SEND_SLICED = 4, RECV_SLICED = 8 };

// A collective is described by its flow. Where several ranks' data arrive in one place, they are
// reduced.
enum collective {
  COLLECTIVE_ALL_REDUCE = 0,
  COLLECTIVE_REDUCE = TO_ROOT,
  COLLECTIVE_REDUCE_SCATTER = SEND_SLICED,
  COLLECTIVE_BROADCAST = FROM_ROOT,
  COLLECTIVE_SCATTER = FROM_ROOT | SEND_SLICED,
  COLLECTIVE_ALL_GATHER = RECV_SLICED,
  COLLECTIVE_GATHER = TO_ROOT | RECV_SLICED,
  COLLECTIVE_ALL_TO_ALL = SEND_SLICED | RECV_SLICED,
};

#define HAS_FLOW(plan, flow) (((plan).collective & (flow)) != 0)
#define ONLY_MOVES(plan) HAS_FLOW(plan, FROM_ROOT | RECV_SLICED)
// Its one buffer is cut into slices, whose owners reduce them and pass the results on.
#define HAS_OWNERS(plan) (((plan).collective & ~TO_ROOT) == 0)
#define IS_SOURCE(plan, rank) (!HAS_FLOW(plan, FROM_ROOT) || (rank) == (plan).root)
#define IS_TARGET(plan, rank) (!HAS_FLOW(plan, TO_ROOT) || (rank) == (plan).root)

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
  ALGORITHM_WHOLE,    // one-shot, through the stage
  ALGORITHM_ENGINES,  // staged, with copy engines doing the sending
};

// Scratch slots: one for each bank and source rank, at a stride that no call changes.
struct slots {
  uint32_t offset;
  uint32_t stride;
};

// Offsets into a rank's heap, which starts with its struct heap_state.
struct heap_layout {
  struct slots headers;      // in BRIEF_BANKS banks
  struct slots brief_words;  // likewise
  struct slots words;
  struct slots scattered_lines;
  struct slots published_lines;
  struct slots rings;  // in one bank, for messages
  uint32_t meetings;   // uint64_t[blocks][ranks]
  uint32_t knocks;     // uint64_t[ranks]
  uint32_t lanes;      // struct lane_state[ranks][2]
  // In one memory the heaps lie this far apart, in falling order of rank. Only rank 0's, which is
  // last, then has the published regions.
  uint32_t spacing;
};

// Offsets into a rank's stage, which holds what large calls send without flags. All ranks have
// ended their earlier calls before any writes there, so each call may divide it in its own way.
struct stage_layout {
  struct slots inbox;
  // In one memory a rank publishes in its own stage, which has only its own slots.
  struct slots published;
  // For a rank's whole input. It is written before the headers, and so has banks of its own.
  struct slots whole;
  uint32_t spacing;  // between the ranks' stages
};

struct heap_state {
  uint64_t calls;           // in units of 2^-CALL_FRACTION_BITS
  uint64_t broken;          // a wait of this rank has been given up
  uint64_t counted_blocks;  // of the running launch, where its last block has work of its own
  uint64_t ushers_leave;    // a message is ready for the launch that follows theirs
  uint64_t finished_call;   // 1 + the latest call that went direct, and needs no more stream waits
  uint64_t door;            // see door.h
  uint64_t has_taken_back;  // no peer will touch this rank's buffers any more
  uint64_t history_served;  // the board's latest request that this rank has taken on
  struct board *board;
  uint64_t padding;
  struct history history;
  char *heaps[MAX_RANKS];
  // The shipments that each rank makes to each other, before the latest call by engines and with
  // it.
  uint64_t earlier_shipments;
  uint64_t shipments;
  // In one memory, and only in rank 0's heap: each rank's `calls`, counted as its blocks start.
  uint64_t started_calls[MAX_RANKS];
  uint64_t published_calls[MAX_RANKS];  // 1 + each rank's latest call with a whole input
  uint64_t arrivals[MAX_RANKS];         // counted up by the senders' engines
};

// The same on every rank. An algorithm is a series of steps; only a step's start waits for peers.
struct plan {
  struct signature signature;
  uint64_t bytes;       // of a slice, if a buffer is sliced
  uint64_t reciprocal;  // the bits of 1 / ranks, in the accumulator's type
  uint64_t direct_slice_bytes;
  uint32_t slot_bytes;  // of user data, in one slot in one round
  uint32_t rounds;
  int32_t steps;
  struct slots words;  // the layout's brief words, or its others
  uint16_t rank_count;
  uint8_t word_bank_mask;
  uint8_t collective;
  uint8_t root;
  uint8_t element;
  uint8_t algorithm;
  uint8_t tries_direct;  // `algorithm` runs only if some rank's buffers are out of reach
  uint8_t operation;
  uint8_t is_signed;   // floats are
  uint8_t one_memory;  // all heaps are equally near, so published data is written once
  uint8_t streaming;   // user data does not fit into the cache, and would only push scratch out
  uint8_t prefetches;  // a staged round's input, while it waits for the round before
  uint8_t discards;    // staged data from the cache, once it has been read
  uint8_t lag;         // the steps from staged data being sent to its being used
};

// The host names these slots too, so their banks follow the round and not the call counter.
#define STAGE_SLOT(plan, region, round, source)                                   \
  ((region).offset +                                                              \
   ((((source) * BANKS * (plan).lag) + ((round) & ((BANKS * (plan).lag) - 1U))) * \
    (region).stride))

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
  struct stage_layout stage_layout;
  char *stage;  // rank 0's
  int32_t first_step;
  int32_t end_step;
  uint8_t later_calls;  // that are fused with the first
  // No rank is held, and this launch runs to the call's end: an exchange with a block for each
  // part, or all of a sum or a move that is staged or has one round.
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

enum flag_action { FLAG_AWAIT, FLAG_WRITE, FLAG_WRITE_LOWER_HALF };

// A wait is for the flag to be at least the value. Both are below 2^63.
struct flag_operation {
  uint64_t *flag;
  uint64_t value;
  enum flag_action action;
};

struct flag_batch {
  int32_t count;
  struct flag_operation operations[MAX_FLAGS_PER_LAUNCH];
};

// A brief call, which has a plan of its own.
struct fused_call {
  char *heap;
  const char *send;
  char *recv;
  uint64_t reciprocal;
  uint32_t count;
  uint32_t kind;
  uint32_t bytes;
  uint8_t rank;
  uint8_t collective;
  uint8_t root;
  uint8_t element;
  uint8_t operation;
  uint8_t is_signed;
};

// A message that fits into the ring is one header pair and its data. Any other is announced there,
// and its receiver answers with a clearance.
enum { NOTICE_PAIRS = 3 };

// Where one block stands in a lane.
struct lane_cursor {
  uint32_t position;  // in the ring, counted in pairs
  uint32_t notices;   // the messages so far that did not fit into the ring
  uint32_t message;   // of this launch
  uint32_t step;
};

// One rank's end of the messages that go one way between two ranks. Its parts have a cache line
// each.
struct lane_state {
  uint64_t progress;  // the position and the notices before the first message that has not ended
  uint64_t finished_blocks;
  uint64_t own_padding[14];
  // The peer writes these.
  uint64_t clearance[2 * NOTICE_PAIRS];
  uint64_t peers_position;
  // The messages whose blocks the peer has started, less those that have ended here; in fractions.
  uint64_t peers_lead;
  uint64_t peers_padding[8];
  uint64_t marks[MAX_LANE_BLOCKS];  // the chunks that each block has staged, or taken
  // Kept between launches. The last is the usher's.
  struct lane_cursor cursors[MAX_LANE_BLOCKS + 8];
};

enum lane_kind { LANE_RECEIVES, LANE_SENDS, LANE_COPIES };

// Its blocks are numbered on from those of the lane before it.
struct lane {
  uint16_t end_block;
  uint8_t rank;
  uint8_t peer;
  uint8_t kind;
  uint8_t first_message;
  uint8_t message_count;
};

struct lane_message {
  char *buffer;
  char *view;  // its address for the peer, or NULL. In a copy, the target
  uint64_t bytes;
};

enum exchange_start { EXCHANGE_BEGINS, EXCHANGE_FOLLOWS_USHER, EXCHANGE_RESUMES };

// Messages that progress together. The grid may be smaller than the lanes' blocks.
struct exchange {
  char *heap;  // that of the first lane's rank
  uint32_t most_ring_bytes;
  uint32_t window_bytes;       // of the receiver's inbox, for a staged message
  uint16_t hold_microseconds;  // for tests
  uint8_t held_rank;
  uint8_t lane_count;
  uint8_t start;  // enum exchange_start
  bool is_usher;
  bool takes_turns;
  bool pauses;  // ends, rather than wait
  // Two lists, interleaved so that a short exchange is short.
  struct {
    struct lane lane;
    struct lane_message message;
  } entries[MAX_MESSAGES_PER_LAUNCH];
};

// The reduction of the plan's ranks' inputs, all of which are this rank's.
struct combination {
  struct rank_call call;
  const char *second_input;
};

// Row y of the grid runs calls[y]. Views lie past the last call in use.
struct launch_args {
  struct launch_head head;
  union {
    struct rank_call calls[MAX_RANKS_PER_LAUNCH];
    struct view views[MAX_RANKS_PER_LAUNCH * sizeof(struct rank_call) / sizeof(struct view)];
    struct shipment shipment;
    struct signal_waits signals;
    struct fused_call fused[MAX_FUSED_PER_LAUNCH];  // row after row
    struct exchange exchange;
    struct flag_batch flags;
    struct combination combination;
  };
};

static_assert(offsetof(struct heap_state, history) % 16 == 0 && sizeof(struct board) % 16 == 0,
              "records and notes are written in one access");
static_assert(sizeof(struct launch_args) <= 4096, "the most that a launch can pass");

// partccl_survey sets one of these bytes for each compute unit that it runs on.
enum { SURVEY_UNITS = 512 };

#endif
