// Lays out a rank's heap. Strides depend on the communicator alone, never on a call.
#include "coll/plan.h"
#include "core/config.h"

enum { KIB = 1 << 10, MIB = 1 << 20, REGION_ALIGNMENT = 4 * KIB };

// The bytes of one bank, which the ranks' slots share, and the least that a slot has.
struct bank_sizes {
  uint32_t words;
  uint32_t lines;
  uint32_t chunks;
  uint32_t least_slot;
};

static const struct bank_sizes gpu_banks = {MIB, 4 * MIB, 8 * MIB, 4 * KIB};
static const struct bank_sizes cpu_banks = {16 * KIB, 256 * KIB, MIB, KIB};
// A lone rank goes direct, or copies.
static const struct bank_sizes lone_banks = {0, 0, 0, 4 * KIB};

static uint32_t take(size_t *used, size_t bytes) {
  const size_t offset = *used;
  *used += (bytes + REGION_ALIGNMENT - 1) / REGION_ALIGNMENT * REGION_ALIGNMENT;
  return (uint32_t)offset;
}

static struct slots take_slots(size_t *used, uint32_t ranks, uint32_t stride) {
  return (struct slots){take(used, (size_t)BANKS * ranks * stride), stride};
}

static uint32_t stride_for(uint32_t bank_bytes, uint32_t ranks, uint32_t least) {
  const uint32_t stride = bank_bytes / ranks / least * least;
  return stride > least ? stride : least;
}

void plan_scratch(const struct shape *shape, struct scratch *scratch) {
  const uint32_t ranks = shape->rank_count;
  const struct bank_sizes *banks = shape->on_cpu ? &cpu_banks : &gpu_banks;
  if (ranks == 1) banks = &lone_banks;
  const uint32_t lines = stride_for(banks->lines, ranks, banks->least_slot);
  const uint32_t chunks = stride_for(banks->chunks, ranks, banks->least_slot);
  const uint32_t words =
      1U << (31 - __builtin_clz(stride_for(banks->words, ranks, banks->least_slot)));
  const size_t blocks = shape->on_cpu ? 1 : MAX_BLOCKS;

  struct heap_layout *layout = &scratch->layout;
  size_t used = 0;
  take(&used, sizeof(struct heap_state));
  layout->headers = take_slots(&used, ranks, HEADER_BYTES);
  layout->meetings = take(&used, blocks * ranks * sizeof(uint64_t));
  layout->knocks = take(&used, ranks * sizeof(uint64_t));
  scratch->port = take(&used, sizeof(partcclPort_t));
  scratch->signals = take(&used, sizeof(uint64_t) * 2 * ranks * PARTCCL_SIGNALS);
  layout->scattered_lines = take_slots(&used, ranks, lines);
  layout->scattered_chunks = take_slots(&used, ranks, chunks);
  const size_t unpublished = used;
  layout->words = take_slots(&used, ranks, words);
  layout->published_lines = take_slots(&used, ranks, lines);
  layout->published_chunks = take_slots(&used, ranks, chunks);
  scratch->first_heap_bytes = used;
  // Engines deliver results to every heap.
  layout->spacing = shape->one_memory && shape->algorithm != ALGO_ENGINES ? unpublished : used;
}
