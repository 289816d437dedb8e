// Turns a call into steps. These are pure functions of what all ranks agree on, so all plan alike.
#ifndef PARTCCL_COLL_PLAN_H
#define PARTCCL_COLL_PLAN_H

#include "coll/types.h"

enum engine_use {
  ENGINES_UNUSED,
  ENGINES_IN_STREAM,  // the runtime's copies, between the kernels
  ENGINES_QUEUED,     // beside the kernels
};

struct shape {
  int rank_count;
  bool on_cpu;
  bool one_memory;         // one device
  bool one_package;        // links on which a cache line arrives whole
  bool one_address_space;  // every buffer is in every rank's reach
  bool takes_turns;        // ranks do not run at the same time, so each step is a launch
  int algorithm;           // enum algorithm_choice
  int protocols;           // enum protocol_bit
  enum engine_use engines;
  uint64_t cache_bytes;
};

struct scratch {
  struct heap_layout layout;
  struct stage_layout stage_layout;
  size_t inbox_bytes;       // for each source, in a stage
  uint32_t port;            // offsets like the layout's
  uint32_t signals;         // those received, and then those taken
  size_t first_heap_bytes;  // rank 0's; the others' are as large as the layout's spacing
};

struct schedule {
  struct plan plan;
  struct heap_layout layout;
  struct stage_layout stage_layout;
  int kernel;
  bool is_long;  // a few microseconds more do not matter
  bool may_use_stage;
  // More blocks than these would idle.
  int useful_blocks;
  int useful_direct_blocks;
};

// The most that a call may have, which keeps its steps countable.
#define MAX_CALL_BYTES (UINT64_C(1) << 39)

void plan_scratch(const struct shape *shape, struct scratch *scratch);
void plan_collective(const struct shape *shape, const struct scratch *scratch,
                     const struct request *request, struct schedule *schedule);
// For a rank's messages that progress together, with this many bytes in all.
void plan_exchange(const struct shape *shape, const struct scratch *scratch, uint64_t bytes,
                   struct schedule *schedule);
// The largest message that goes through the ring, and what a larger one has under way if staged.
uint32_t plan_most_ring_bytes(const struct shape *shape, const struct scratch *scratch);
uint32_t plan_window_bytes(const struct shape *shape, const struct scratch *scratch);

static inline uint64_t plan_buffer_bytes(const struct plan *plan, enum flow side) {
  return plan->bytes * (HAS_FLOW(*plan, side) ? plan->rank_count : 1);
}
static inline uint64_t plan_slice_start(const struct plan *plan, enum flow side, int rank) {
  return HAS_FLOW(*plan, side) ? plan->bytes * rank : 0;
}
// The user's bytes that a flagged slot holds: of words, for each slice.
enum { PAIR_PAYLOAD_BYTES = 8 };
static inline uint32_t plan_words_capacity(struct slots region, const struct plan *plan) {
  const uint32_t pairs = region.stride / 2 / PAIR_PAYLOAD_BYTES;
  return (HAS_FLOW(*plan, SEND_SLICED) ? pairs / plan->rank_count : pairs) * PAIR_PAYLOAD_BYTES;
}
static inline uint32_t plan_lines_capacity(struct slots region) {
  return region.stride / 4 * 3;
}
// What all ranks together must read and write.
uint64_t plan_traffic(const struct plan *plan);
static inline bool plan_is_brief(const struct plan *plan) {
  return plan->algorithm == ALGORITHM_WORDS && plan->word_bank_mask == BRIEF_BANKS - 1;
}

// What a rank's engines send after a step of ALGORITHM_ENGINES: at most two transfers a peer.
// `heaps` has every rank's. The last step with any is plan_last_shipping_step.
int plan_shipment(const struct schedule *schedule, char *const *heaps, char *stage, int rank,
                  const char *send, int step, partcclTransfer_t *transfers);
static inline int plan_last_shipping_step(const struct plan *plan) {
  return (int)plan->rounds + plan->lag;
}
// A rough time, in microseconds, for a schedule of either kind.
float plan_estimate(const struct shape *shape, const struct schedule *schedule);
// Of the algorithm that runs unless the call goes direct.
const char *plan_algorithm_name(const struct plan *plan);

#endif
