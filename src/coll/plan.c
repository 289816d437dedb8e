#include "coll/plan.h"

#include <string.h>

#include "coll/choice.h"

enum {
  KIB = 1 << 10,
  GPU_PACK_BYTES = 16,
  CPU_PACK_BYTES = 256,
  BLOCK_PASS_BYTES = BLOCK_THREADS * GPU_PACK_BYTES,
  LEAST_ROUND_BYTES = 64 * KIB,
  DIRECT_STEPS = 3,
  LONG_CALL_CACHES = 8,
};

static uint64_t divide_up(uint64_t value, uint64_t divisor) {
  return (value + divisor - 1) / divisor;
}

static uint64_t least(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

static uint64_t nearest_power_of_two(uint64_t value) {
  return UINT64_C(1) << (63 - __builtin_clzll((value * 4 / 3) | 1));
}

// Rounds are equal, so that each overwrites every flag of the one that used its bank before.
static void cut_into_rounds(struct plan *plan, uint32_t slots_per_round, uint32_t capacity,
                            uint32_t unit, bool odd) {
  const uint64_t per_slot = divide_up(plan->bytes, slots_per_round);
  plan->rounds = per_slot <= capacity ? 1 : (uint32_t)divide_up(per_slot, capacity) | odd;
  const uint64_t per_round = plan->rounds == 1 ? per_slot : divide_up(per_slot, plan->rounds);
  plan->slot_bytes = (uint32_t)(per_round + unit - 1) & ~(unit - 1);
}

// What all ranks have staged should stay in the cache.
static uint64_t cached_staging_bytes(const struct shape *shape) {
  const bool stays_cached = !shape->on_cpu && !shape->takes_turns && shape->one_memory;
  return stays_cached ? shape->cache_bytes / 2 : UINT32_MAX * (uint64_t)MAX_RANKS * MAX_RANKS;
}

static uint32_t staging_capacity(const struct shape *shape, const struct stage_layout *layout,
                                 const struct plan *plan) {
  const uint64_t ranks = shape->rank_count;
  const bool is_published =
      ONLY_MOVES(*plan) && shape->one_memory && !HAS_FLOW(*plan, TO_ROOT | SEND_SLICED);
  const uint64_t sources = HAS_FLOW(*plan, FROM_ROOT) ? 1 : ranks;
  const uint64_t readers = is_published || plan->collective == COLLECTIVE_GATHER ? 1 : ranks;
  const uint64_t slots = BANKS * sources * readers;
  // A power of two gives nearly all blocks whole pieces.
  const uint64_t fitting =
      nearest_power_of_two(cached_staging_bytes(shape) / slots / BLOCK_PASS_BYTES);
  const uint64_t fewest = divide_up(LEAST_ROUND_BYTES / BLOCK_PASS_BYTES, ranks);
  return (uint32_t)least(is_published ? layout->published.stride : layout->inbox.stride,
                         (fitting > fewest ? fitting : fewest) * BLOCK_PASS_BYTES);
}

static uint64_t reciprocal_bits(int ranks, ncclDataType_t type) {
  uint64_t bits = 0;
  const double wide = 1.0 / ranks;
  const float narrow = 1.0F / (float)ranks;
  if (type == ncclFloat64) {
    memcpy(&bits, &wide, sizeof wide);
  } else {
    memcpy(&bits, &narrow, sizeof narrow);
  }
  return bits;
}

enum { HEADER_CHECKERS = 1 };

// These set the rounds and steps, and return how many blocks have work.
static uint64_t plan_words(const struct heap_layout *layout, struct plan *plan) {
  const bool is_brief = plan->bytes <= plan_words_capacity(layout->brief_words, plan);
  plan->words = is_brief ? layout->brief_words : layout->words;
  plan->word_bank_mask = (is_brief ? BRIEF_BANKS : BANKS) - 1;
  cut_into_rounds(plan, 1, plan_words_capacity(plan->words, plan), PAIR_PAYLOAD_BYTES, true);
  plan->steps = (int)plan->rounds + 1;
  const uint64_t slices = HAS_FLOW(*plan, SEND_SLICED | RECV_SLICED) ? plan->rank_count : 1;
  return divide_up(slices * plan->slot_bytes, BLOCK_THREADS * PAIR_PAYLOAD_BYTES) + HEADER_CHECKERS;
}

static uint64_t plan_lines(const struct heap_layout *layout, struct plan *plan) {
  const bool two_shot = plan->algorithm == ALGORITHM_LINES_TWO_SHOT;
  const uint32_t slices = two_shot ? plan->rank_count : 1;
  const struct slots region = two_shot ? layout->scattered_lines : layout->published_lines;
  cut_into_rounds(plan, slices, plan_lines_capacity(region), GPU_PACK_BYTES, true);
  plan->steps = ((two_shot ? 2 : 1) * (int)plan->rounds) + 1 + plan->tries_direct;
  return divide_up((uint64_t)plan->slot_bytes * slices, BLOCK_PASS_BYTES / 4 * 3) + HEADER_CHECKERS;
}

static bool is_surely_direct(const struct shape *shape, const struct plan *plan) {
  return plan->tries_direct && shape->one_address_space;
}

static uint64_t plan_chunks(const struct shape *shape, const struct stage_layout *layout,
                            struct plan *plan) {
  const uint32_t pack = shape->on_cpu ? CPU_PACK_BYTES : GPU_PACK_BYTES;
  const uint32_t slices = HAS_OWNERS(*plan) ? plan->rank_count : 1;
  // With few slots a round is bound by its latency, and with many by the room in the cache.
  const bool has_few_slots = HAS_FLOW(*plan, FROM_ROOT) || slices == 2;
  plan->prefetches = plan->streaming && has_few_slots && plan->collective != COLLECTIVE_REDUCE;
  plan->discards = plan->streaming && !has_few_slots && plan->algorithm == ALGORITHM_STAGED;
  if (plan->algorithm == ALGORITHM_ENGINES) {
    cut_into_rounds(plan, slices, layout->inbox.stride, pack, false);
    plan->steps = plan_last_shipping_step(plan) + plan->lag + 1;
  } else {
    cut_into_rounds(plan, slices, staging_capacity(shape, layout, plan), pack, false);
    plan->steps =
        is_surely_direct(shape, plan) ? DIRECT_STEPS : (int)plan->rounds + 2 + HAS_OWNERS(*plan);
  }
  return divide_up(plan->slot_bytes, BLOCK_PASS_BYTES);
}

static uint64_t plan_whole(struct plan *plan) {
  plan->rounds = 1;
  plan->steps = 2;
  return divide_up(plan_buffer_bytes(plan, SEND_SLICED | RECV_SLICED), BLOCK_PASS_BYTES);
}

static uint64_t plan_direct(const struct shape *shape, struct plan *plan) {
  const uint64_t pack = shape->on_cpu ? CPU_PACK_BYTES : GPU_PACK_BYTES * 8;
  const uint64_t part = HAS_FLOW(*plan, SEND_SLICED | RECV_SLICED)
                            ? plan->bytes
                            : divide_up(plan->bytes, plan->rank_count);
  plan->direct_slice_bytes = (part + pack - 1) & ~(pack - 1);
  const uint64_t copies = plan->collective == COLLECTIVE_ALL_TO_ALL ? plan->rank_count : 1;
  const uint64_t passes = divide_up(copies * plan->direct_slice_bytes, BLOCK_PASS_BYTES);
  // With few accesses for each pack, a thread needs two packs to have enough in flight.
  const bool is_plain_copy = ONLY_MOVES(*plan) && HAS_FLOW(*plan, TO_ROOT | SEND_SLICED);
  return plan->rank_count == 2 || is_plain_copy ? divide_up(passes, 2) : passes;
}

uint64_t plan_traffic(const struct plan *plan) {
  const uint64_t ranks = plan->rank_count;
  return ((HAS_FLOW(*plan, FROM_ROOT) ? 1 : ranks) * plan_buffer_bytes(plan, SEND_SLICED)) +
         ((HAS_FLOW(*plan, TO_ROOT) ? 1 : ranks) * plan_buffer_bytes(plan, RECV_SLICED));
}

static void start_schedule(const struct shape *shape, const struct scratch *scratch, uint64_t bytes,
                           struct schedule *schedule) {
  schedule->layout = scratch->layout;
  schedule->stage_layout = scratch->stage_layout;
  schedule->plan = (struct plan){
      .bytes = bytes, .rank_count = shape->rank_count, .one_memory = shape->one_memory, .lag = 1};
}

static bool overflows_cache(const struct shape *shape, uint64_t traffic) {
  return traffic > shape->cache_bytes / 2;
}

void plan_collective(const struct shape *shape, const struct scratch *scratch,
                     const struct request *request, struct schedule *schedule) {
  const struct data_type *type = &data_types[request->type];
  struct plan *plan = &schedule->plan;
  start_schedule(shape, scratch, request->count * type->bytes, schedule);
  plan->signature = signature_of_request(request);
  plan->collective = request->collective;
  plan->root = request->root;
  plan->element = type->element;
  plan->operation = request->operation;
  plan->is_signed = type->is_signed;
  plan->streaming = overflows_cache(shape, plan_traffic(plan));
  schedule->is_long = plan_traffic(plan) > LONG_CALL_CACHES * shape->cache_bytes;
  if (request->operation == OPERATION_AVERAGE)
    plan->reciprocal = reciprocal_bits(shape->rank_count, request->type);

  const struct choice choice = choose_algorithm(shape, scratch, plan);
  plan->algorithm = choice.algorithm;
  plan->tries_direct = choice.tries_direct;
  if (choice.algorithm == ALGORITHM_ENGINES && shape->engines == ENGINES_QUEUED) {
    // Twice the lag takes twice the banks, in the same space.
    plan->lag = 2;
    schedule->stage_layout.inbox.stride /= 2;
    schedule->stage_layout.published.stride /= 2;
  }
  enum kernel_family family = FAMILY_lines;
  uint64_t blocks = 0;
  if (choice.algorithm == ALGORITHM_WORDS) {
    family = FAMILY_words;
    blocks = plan_words(&schedule->layout, plan);
  } else if (choice.algorithm == ALGORITHM_WHOLE) {
    family = FAMILY_bulk;
    blocks = plan_whole(plan);
  } else if (choice.algorithm == ALGORITHM_STAGED || choice.algorithm == ALGORITHM_ENGINES) {
    family = FAMILY_bulk;
    blocks = plan_chunks(shape, &schedule->stage_layout, plan);
  } else {
    blocks = plan_lines(&schedule->layout, plan);
  }
  schedule->may_use_stage = family == FAMILY_bulk && !is_surely_direct(shape, plan);
  schedule->useful_blocks = (int)least(blocks, MAX_BLOCKS);
  schedule->useful_direct_blocks =
      choice.tries_direct ? (int)least(plan_direct(shape, plan), MAX_BLOCKS) : 1;
  schedule->kernel = ((int)family * ELEMENT_COUNT) + type->element;
  if (ONLY_MOVES(*plan))
    schedule->kernel = family == FAMILY_words ? KERNEL_MOVE_WORDS : KERNEL_MOVE_BULK;
}

// The other ranks are taken to move as much.
void plan_exchange(const struct shape *shape, const struct scratch *scratch, uint64_t bytes,
                   struct schedule *schedule) {
  start_schedule(shape, scratch, bytes, schedule);
  schedule->plan.streaming = overflows_cache(shape, bytes * shape->rank_count);
  schedule->is_long = schedule->plan.streaming;
  schedule->kernel = KERNEL_MESSAGES;
}

uint32_t plan_most_ring_bytes(const struct shape *shape, const struct scratch *scratch) {
  // Flags double the bytes, and the ring should hold about two messages.
  const uint32_t fitting = scratch->layout.rings.stride / 4;
  return shape->on_cpu ? least(fitting, CPU_PACK_BYTES) : fitting;
}

uint32_t plan_window_bytes(const struct shape *shape, const struct scratch *scratch) {
  const uint64_t fitting = nearest_power_of_two(cached_staging_bytes(shape) / shape->rank_count);
  return (uint32_t)least(scratch->inbox_bytes,
                         fitting > LEAST_ROUND_BYTES ? fitting : LEAST_ROUND_BYTES);
}

const char *plan_algorithm_name(const struct plan *plan) {
  static const char *const names[] = {[ALGORITHM_WORDS] = "oneshot/LL",
                                      [ALGORITHM_LINES_ONE_SHOT] = "oneshot/LL128",
                                      [ALGORITHM_LINES_TWO_SHOT] = "twoshot/LL128",
                                      [ALGORITHM_STAGED] = "staged",
                                      [ALGORITHM_WHOLE] = "oneshot/Simple",
                                      [ALGORITHM_ENGINES] = "engines"};
  return names[plan->algorithm];
}
