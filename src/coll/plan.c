#include "coll/plan.h"

#include <string.h>

#include "core/config.h"

enum {
  KIB = 1 << 10,
  MIB = 1 << 20,
  GPU_PACK_BYTES = 16,
  CPU_PACK_BYTES = 256,
  PAIR_PAYLOAD_BYTES = 8,
  BLOCK_PASS_BYTES = BLOCK_THREADS * GPU_PACK_BYTES,
  LEAST_ROUND_BYTES = 64 * KIB,
  DIRECT_STEPS = 3,
  // Engines need a launch for each step, which fewer rounds than this do not make up for.
  ENGINES_ABOVE_BYTES = 8 * MIB,
};

static uint64_t divide_up(uint64_t value, uint64_t divisor) {
  return (value + divisor - 1) / divisor;
}

static uint64_t least(uint64_t a, uint64_t b) {
  return a < b ? a : b;
}

static uint32_t words_capacity(const struct heap_layout *layout) {
  return layout->words.stride / 2;
}

static uint32_t lines_capacity(const struct heap_layout *layout) {
  return layout->published_lines.stride / 4 * 3;
}

// The sizes up to which each algorithm is the best, and the one from which going direct is.
struct limits {
  uint64_t words;
  uint64_t one_shot;
  uint64_t two_shot;
  uint64_t direct;
};

static struct limits find_limits(const struct shape *shape, const struct heap_layout *layout) {
  const uint64_t ranks = shape->rank_count;
  const uint64_t one_round = lines_capacity(layout);
  // A step costs a turn on the GPU, which dwarfs everything else.
  if (shape->takes_turns) {
    return (struct limits){words_capacity(layout), one_round, one_round, one_round + 1};
  }
  // A core polls line by line, which pays only for a few of them.
  if (shape->on_cpu)
    return (struct limits){.words = 32, .one_shot = 256, .two_shot = 256, .direct = 257};
  // In a one-shot algorithm every rank reads what every other sent. Up to a few MiB in all, that
  // costs less than a second exchange.
  const uint64_t break_even = UINT64_C(4) * MIB / (ranks * ranks);
  return (struct limits){.words = least(words_capacity(layout), break_even),
                         .one_shot = least(one_round, 2 * break_even),
                         .two_shot = 2 * one_round,
                         .direct = break_even};
}

struct choice {
  enum algorithm algorithm;
  bool tries_direct;
};

static struct choice choose(const struct shape *shape, const struct heap_layout *layout,
                            uint64_t bytes) {
  if (shape->rank_count == 1 || shape->algorithm == ALGO_DIRECT) {
    return (struct choice){ALGORITHM_STAGED, true};
  }
  if (shape->algorithm == ALGO_STAGED) return (struct choice){ALGORITHM_STAGED, false};
  if (shape->algorithm == ALGO_TWO_SHOT) return (struct choice){ALGORITHM_LINES_TWO_SHOT, false};

  const bool engines_pay = shape->algorithm == ALGO_AUTO && shape->engines == ENGINES_QUEUED &&
                           !shape->one_package && (shape->protocols & PROTO_SIMPLE) &&
                           bytes > ENGINES_ABOVE_BYTES;
  if (engines_pay || (shape->algorithm == ALGO_ENGINES && shape->engines != ENGINES_UNUSED)) {
    return (struct choice){ALGORITHM_ENGINES, false};
  }

  const struct limits limits = find_limits(shape, layout);
  const bool one_shot = shape->algorithm == ALGO_ONE_SHOT;
  const bool words = shape->protocols & PROTO_LL;
  const bool simple = (shape->protocols & PROTO_SIMPLE) && !one_shot;
  const bool lines = (shape->protocols & PROTO_LL128) && (shape->one_package || !(words || simple));
  const bool direct = simple && (bytes >= limits.direct || !lines);
  if ((words && bytes <= limits.words) || (!lines && !simple)) {
    return (struct choice){ALGORITHM_WORDS, false};
  }
  if (simple && (!lines || bytes > limits.two_shot || (direct && shape->one_address_space))) {
    return (struct choice){ALGORITHM_STAGED, true};
  }
  return (struct choice){
      one_shot || bytes <= limits.one_shot ? ALGORITHM_LINES_ONE_SHOT : ALGORITHM_LINES_TWO_SHOT,
      direct};
}

// Rounds are equal, so that each overwrites every flag of the one that used its bank before.
static void cut_into_rounds(struct plan *plan, uint32_t slots_per_round, uint32_t capacity,
                            uint32_t unit, bool odd) {
  const uint64_t per_slot = divide_up(plan->bytes, slots_per_round);
  plan->rounds = per_slot <= capacity ? 1 : (uint32_t)divide_up(per_slot, capacity) | odd;
  const uint64_t per_round = plan->rounds == 1 ? per_slot : divide_up(per_slot, plan->rounds);
  plan->slot_bytes = (uint32_t)(per_round + unit - 1) & ~(unit - 1);
}

// All ranks' staging should stay in the cache together.
static uint32_t staging_capacity(const struct shape *shape, const struct heap_layout *layout) {
  const uint32_t stride = layout->scattered_chunks.stride;
  if (shape->on_cpu || shape->takes_turns || !shape->one_memory) return stride;
  const uint64_t slots = (uint64_t)BANKS * shape->rank_count * shape->rank_count;
  const uint64_t fitting = shape->cache_bytes * 2 / 5 / slots / BLOCK_PASS_BYTES;
  const uint64_t fewest = divide_up(LEAST_ROUND_BYTES / BLOCK_PASS_BYTES, shape->rank_count);
  return (uint32_t)least(stride, (fitting > fewest ? fitting : fewest) * BLOCK_PASS_BYTES);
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

// Sets the rounds and steps, and returns how many blocks have work.
static uint64_t plan_steps(const struct shape *shape, const struct heap_layout *layout,
                           struct plan *plan) {
  const uint32_t ranks = shape->rank_count;
  const uint32_t header_checkers = 1;
  if (plan->algorithm == ALGORITHM_WORDS) {
    cut_into_rounds(plan, 1, words_capacity(layout), PAIR_PAYLOAD_BYTES, true);
    plan->steps = (int)plan->rounds + 1;
    return divide_up(plan->slot_bytes, BLOCK_THREADS * PAIR_PAYLOAD_BYTES) + header_checkers;
  }
  const uint32_t pack = shape->on_cpu ? CPU_PACK_BYTES : GPU_PACK_BYTES;
  if (plan->algorithm == ALGORITHM_ENGINES) {
    cut_into_rounds(plan, ranks, layout->scattered_chunks.stride, pack, false);
    plan->steps = plan_last_shipping_step(plan) + plan->lag + 1;
    return divide_up(plan->slot_bytes, BLOCK_PASS_BYTES);
  }
  if (plan->algorithm == ALGORITHM_STAGED) {
    cut_into_rounds(plan, ranks, staging_capacity(shape, layout), pack, false);
    const bool surely_direct = plan->tries_direct && shape->one_address_space;
    plan->steps = surely_direct ? DIRECT_STEPS : (int)plan->rounds + 3;
    return divide_up(plan->slot_bytes, BLOCK_PASS_BYTES);
  }
  const bool two_shot = plan->algorithm == ALGORITHM_LINES_TWO_SHOT;
  const uint32_t slices = two_shot ? ranks : 1;
  cut_into_rounds(plan, slices, lines_capacity(layout), GPU_PACK_BYTES, true);
  plan->steps = ((two_shot ? 2 : 1) * (int)plan->rounds) + 1 + plan->tries_direct;
  return divide_up((uint64_t)plan->slot_bytes * slices, BLOCK_PASS_BYTES / 4 * 3) + header_checkers;
}

void plan_all_reduce(const struct shape *shape, const struct scratch *scratch,
                     const struct request *request, struct schedule *schedule) {
  const struct data_type *type = &data_types[request->type];
  const int ranks = shape->rank_count;
  const uint64_t bytes = request->count * type->bytes;
  const uint64_t pack = shape->on_cpu ? CPU_PACK_BYTES : GPU_PACK_BYTES * 8;
  const struct choice choice = choose(shape, &scratch->layout, bytes);
  // Twice the lag takes twice the banks, in the same space.
  const uint32_t lag =
      choice.algorithm == ALGORITHM_ENGINES && shape->engines == ENGINES_QUEUED ? 2 : 1;
  schedule->layout = scratch->layout;
  schedule->layout.scattered_chunks.stride >>= lag - 1;
  schedule->layout.published_chunks.stride >>= lag - 1;
  schedule->plan = (struct plan){
      .signature = signature_of_all_reduce(request->count, request->type, request->operation),
      .bytes = bytes,
      .reciprocal =
          request->operation == OPERATION_AVERAGE ? reciprocal_bits(ranks, request->type) : 0,
      .direct_slice_bytes = (divide_up(bytes, ranks) + pack - 1) & ~(pack - 1),
      .rank_count = ranks,
      .algorithm = choice.algorithm,
      .tries_direct = choice.tries_direct,
      .operation = request->operation,
      .is_signed = type->is_signed,
      .one_memory = shape->one_memory,
      .lag = lag,
      .streaming = 2 * bytes * ranks > shape->cache_bytes / 2};
  schedule->useful_blocks =
      (int)least(plan_steps(shape, &schedule->layout, &schedule->plan), MAX_BLOCKS);
  // With two ranks, a thread needs two packs to have enough loads in flight.
  const uint64_t passes = divide_up(schedule->plan.direct_slice_bytes, BLOCK_PASS_BYTES);
  schedule->useful_direct_blocks =
      (int)least(ranks == 2 ? divide_up(passes, 2) : passes, MAX_BLOCKS);
  static const int families[] = {[ALGORITHM_WORDS] = FAMILY_words,
                                 [ALGORITHM_LINES_ONE_SHOT] = FAMILY_lines,
                                 [ALGORITHM_LINES_TWO_SHOT] = FAMILY_lines,
                                 [ALGORITHM_STAGED] = FAMILY_bulk,
                                 [ALGORITHM_ENGINES] = FAMILY_bulk};
  schedule->kernel = (families[choice.algorithm] * ELEMENT_COUNT) + type->element;
}

const char *plan_algorithm_name(const struct plan *plan) {
  static const char *const names[] = {[ALGORITHM_WORDS] = "oneshot/LL",
                                      [ALGORITHM_LINES_ONE_SHOT] = "oneshot/LL128",
                                      [ALGORITHM_LINES_TWO_SHOT] = "twoshot/LL128",
                                      [ALGORITHM_STAGED] = "staged",
                                      [ALGORITHM_ENGINES] = "engines"};
  return names[plan->algorithm];
}
