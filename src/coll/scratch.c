// Lays out a rank's heap and its stage. Strides depend on the communicator alone, never on a call.
#include "coll/plan.h"
#include "core/config.h"

enum {
  KIB = 1 << 10,
  MIB = 1 << 20,
  REGION_ALIGNMENT = 4 * KIB,
  STAGE_ALIGNMENT = 2 * MIB,
  LEAST_CHUNK_SLOT = 32 * KIB,
  // Each round costs a turn on the GPU.
  LARGER_CHUNKS_IN_TURNS = 4,
};

// The bytes of one bank, which the ranks' slots share, and the least that a slot has.
struct bank_sizes {
  uint32_t brief_words;
  uint32_t words;
  uint32_t lines;
  uint32_t rings;
  uint32_t chunks;
  uint32_t whole;  // for one rank. PyTorch's buckets of gradients have 25 MiB and a tensor
  uint32_t least_slot;
};

static const struct bank_sizes gpu_banks = {128 * KIB, MIB,      4 * MIB, MIB,
                                            8 * MIB,   48 * MIB, 4 * KIB};
static const struct bank_sizes cpu_banks = {0, 16 * KIB, 256 * KIB, 32 * KIB, MIB, MIB, KIB};
// A lone rank only copies.
static const struct bank_sizes lone_banks = {.chunks = 2 * LEAST_CHUNK_SLOT, .least_slot = KIB};

static size_t round_up(size_t bytes, size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

static uint32_t take(size_t *used, size_t bytes) {
  const size_t offset = *used;
  *used += round_up(bytes, REGION_ALIGNMENT);
  return (uint32_t)offset;
}

static struct slots take_slots(size_t *used, uint32_t slots, uint32_t stride) {
  return (struct slots){take(used, (size_t)slots * stride), stride};
}

static uint32_t stride_for(uint32_t bank_bytes, uint32_t ranks, uint32_t least) {
  const uint32_t stride = bank_bytes / ranks / least * least;
  return stride > least ? stride : least;
}

// Pairs are counted with a mask.
static uint32_t stride_of_pairs(uint32_t bank_bytes, uint32_t ranks, uint32_t least) {
  return 1U << (31 - __builtin_clz(stride_for(bank_bytes, ranks, least)));
}

static void plan_heap(const struct shape *shape, const struct bank_sizes *banks,
                      struct scratch *scratch) {
  const uint32_t ranks = shape->rank_count;
  const uint32_t least = banks->least_slot;
  const size_t blocks = shape->on_cpu ? 1 : MAX_BLOCKS;
  struct heap_layout *layout = &scratch->layout;
  size_t used = 0;
  take(&used, sizeof(struct heap_state));
  layout->headers = take_slots(&used, BRIEF_BANKS * ranks, HEADER_BYTES);
  layout->meetings = take(&used, blocks * ranks * sizeof(uint64_t));
  layout->knocks = take(&used, ranks * sizeof(uint64_t));
  layout->lanes = take(&used, sizeof(struct lane_state) * 2 * ranks);
  scratch->port = take(&used, sizeof(partcclPort_t));
  scratch->signals = take(&used, sizeof(uint64_t) * 2 * ranks * PARTCCL_SIGNALS);
  layout->rings = take_slots(&used, ranks, stride_of_pairs(banks->rings, ranks, least));
  // Two-shot calls are at most twice as large as one-shot ones, and are cut into slices.
  layout->scattered_lines = take_slots(
      &used, BANKS * ranks, stride_for(banks->lines * 2 / (ranks > 1 ? ranks : 2), ranks, least));
  const size_t unpublished = used;
  layout->brief_words =
      take_slots(&used, BRIEF_BANKS * ranks, stride_of_pairs(banks->brief_words, ranks, least / 4));
  layout->words = take_slots(&used, BANKS * ranks, stride_of_pairs(banks->words, ranks, least));
  layout->published_lines =
      take_slots(&used, BANKS * ranks, stride_for(banks->lines, ranks, least));
  scratch->first_heap_bytes = used;
  layout->spacing = shape->one_memory ? unpublished : used;
}

static void plan_stage(const struct shape *shape, const struct bank_sizes *banks,
                       struct scratch *scratch) {
  const uint32_t ranks = shape->rank_count;
  const uint32_t bank_bytes = banks->chunks * (shape->takes_turns ? LARGER_CHUNKS_IN_TURNS : 1);
  const uint32_t stride = stride_for(bank_bytes, ranks, LEAST_CHUNK_SLOT);
  // Engines deliver results to every stage.
  const bool publishes_once = shape->one_memory && shape->algorithm != ALGO_ENGINES;
  struct stage_layout *layout = &scratch->stage_layout;
  size_t used = 0;
  layout->inbox = take_slots(&used, BANKS * ranks, stride);
  layout->published = publishes_once ? take_slots(&used, BANKS, bank_bytes / 2)
                                     : take_slots(&used, BANKS * ranks, stride);
  const bool wants_whole =
      shape->algorithm == ALGO_ONE_SHOT ||
      (shape->algorithm == ALGO_AUTO && shape->takes_turns && shape->one_memory);
  layout->whole = take_slots(&used, BANKS, wants_whole ? banks->whole : 0);
  layout->spacing = ranks > 1 ? round_up(used, STAGE_ALIGNMENT) : 0;
  scratch->inbox_bytes = (size_t)BANKS * stride;
}

void plan_scratch(const struct shape *shape, struct scratch *scratch) {
  const struct bank_sizes *banks = shape->on_cpu ? &cpu_banks : &gpu_banks;
  if (shape->rank_count == 1) banks = &lone_banks;
  plan_heap(shape, banks, scratch);
  plan_stage(shape, banks, scratch);
}
