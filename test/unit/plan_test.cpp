// Properties of the planner, over seeded random communicators and calls.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

extern "C" {
#include "coll/plan.h"
#include "core/config.h"
}

namespace {

constexpr uint64_t kMiB = 1 << 20;

shape RandomShape(std::mt19937_64 &random) {
  shape made{};
  made.rank_count = 1 + static_cast<int>(random() % (random() % 2 ? 9 : MAX_RANKS));
  made.on_cpu = random() % 3 == 0;
  made.one_address_space = made.rank_count == 1 || random() % 3 == 0;
  made.one_memory = made.on_cpu || made.one_address_space || random() % 2;
  made.one_package = made.one_memory || random() % 2;
  made.takes_turns = !made.on_cpu && !made.one_address_space && random() % 3 == 0;
  made.algorithm = random() % 2 ? ALGO_AUTO : static_cast<int>(random() % (ALGO_STAGED + 1));
  made.protocols = random() % 2 ? PROTO_ALL : 1 + static_cast<int>(random() % PROTO_ALL);
  made.cache_bytes = made.on_cpu ? 0 : (random() % 128) * kMiB;
  return made;
}

request RandomRequest(std::mt19937_64 &random) {
  const auto type = static_cast<ncclDataType_t>(random() % ncclNumTypes);
  const uint64_t most = (MAX_CALL_BYTES / data_types[type].bytes) >> (random() % 36);
  return {random() % 4 ? 1 + (random() % most) : most, type,
          static_cast<operation>(random() % (OPERATION_SCALED_SUM + 1))};
}

template <class Check>
void ForManyCalls(Check check) {
  for (uint64_t seed = 0; seed < 20000 && !testing::Test::HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const shape ranks = RandomShape(random);
    const request call = RandomRequest(random);
    scratch heap{};
    schedule planned{};
    plan_scratch(&ranks, &heap);
    plan_all_reduce(&ranks, &heap, &call, &planned);
    check(ranks, heap, planned);
  }
}

bool UsesLines(const plan &steps) {
  return steps.algorithm == ALGORITHM_LINES_ONE_SHOT || steps.algorithm == ALGORITHM_LINES_TWO_SHOT;
}

TEST(Scratch, RegionsAreDisjointAndInsideTheHeap) {
  ForManyCalls([](const shape &ranks, const scratch &heap, const schedule &) {
    const heap_layout &layout = heap.layout;
    const uint64_t count = ranks.rank_count;
    const auto range = [&](slots region) {
      EXPECT_EQ(region.offset % 128, 0);
      EXPECT_EQ(region.stride % 128, 0);
      return std::pair<uint64_t, uint64_t>(region.offset, BANKS * count * region.stride);
    };
    std::vector<std::pair<uint64_t, uint64_t>> regions = {
        {0, sizeof(heap_state)},
        {layout.meetings, (ranks.on_cpu ? 1 : MAX_BLOCKS) * count * sizeof(uint64_t)},
        {layout.knocks, count * sizeof(uint64_t)},
        {heap.port, sizeof(partcclPort_t)},
        {heap.signals, 2 * count * PARTCCL_SIGNALS * sizeof(uint64_t)},
        range(layout.headers),
        range(layout.scattered_lines),
        range(layout.scattered_chunks)};
    for (const auto &[offset, bytes] : regions) EXPECT_LE(offset + bytes, layout.spacing);
    regions.insert(regions.end(), {range(layout.words),
                                   range(layout.published_lines),
                                   range(layout.published_chunks),
                                   {heap.first_heap_bytes, 0}});
    std::sort(regions.begin(), regions.end());
    for (size_t i = 1; i < regions.size(); i++) {
      EXPECT_LE(regions[i - 1].first + regions[i - 1].second, regions[i].first);
    }
    EXPECT_EQ(regions.back().first, heap.first_heap_bytes);
    EXPECT_TRUE(ranks.one_memory || layout.spacing == heap.first_heap_bytes);
    EXPECT_LE(heap.first_heap_bytes, 64 * kMiB);
    EXPECT_EQ(__builtin_popcount(layout.words.stride), 1);
  });
}

TEST(Plan, NeverMovesASlot) {
  ForManyCalls([](const shape &, const scratch &heap, const schedule &planned) {
    EXPECT_EQ(std::memcmp(&planned.layout, &heap.layout, sizeof heap.layout), 0);
  });
}

TEST(Plan, RoundsCoverTheDataAndFitTheirSlots) {
  ForManyCalls([](const shape &ranks, const scratch &heap, const schedule &planned) {
    const plan &steps = planned.plan;
    const bool staged = steps.algorithm == ALGORITHM_STAGED;
    const uint64_t slices =
        staged || steps.algorithm == ALGORITHM_LINES_TWO_SHOT ? ranks.rank_count : 1;
    EXPECT_GE(slices * steps.rounds * steps.slot_bytes, steps.bytes);
    EXPECT_GE(ranks.rank_count * steps.direct_slice_bytes, steps.bytes);
    const uint32_t pack = ranks.on_cpu ? 256 : 16;
    EXPECT_EQ(steps.direct_slice_bytes % pack, 0);
    if (staged) {
      EXPECT_LE(steps.slot_bytes, heap.layout.scattered_chunks.stride);
      EXPECT_EQ(steps.slot_bytes % pack, 0);
      // A meeting's number has 24 bits for the step.
      EXPECT_LT(steps.steps, 1 << 24);
      return;
    }
    // Else the next call would start in the bank that this one ended in.
    EXPECT_EQ(steps.rounds % 2, 1);
    EXPECT_GT(steps.steps, static_cast<int64_t>(steps.rounds));
    EXPECT_EQ(steps.slot_bytes % (UsesLines(steps) ? 16 : 8), 0);
    EXPECT_LE(steps.slot_bytes, UsesLines(steps) ? heap.layout.published_lines.stride / 4 * 3
                                                 : heap.layout.words.stride / 2);
  });
}

TEST(Plan, ObeysTheSettings) {
  ForManyCalls([](const shape &ranks, const scratch &, const schedule &planned) {
    const plan &steps = planned.plan;
    if (ranks.rank_count == 1) return;
    const int protocol = UsesLines(steps) ? PROTO_LL128 : 0;
    switch (ranks.algorithm) {
      case ALGO_AUTO:
        EXPECT_TRUE(steps.algorithm != ALGORITHM_WORDS || (ranks.protocols & PROTO_LL));
        EXPECT_EQ(protocol & ranks.protocols, protocol);
        EXPECT_TRUE(!steps.tries_direct || (ranks.protocols & PROTO_SIMPLE));
        EXPECT_EQ(steps.algorithm == ALGORITHM_STAGED && !steps.tries_direct, false);
        // Between packages a line may be torn.
        EXPECT_TRUE(!UsesLines(steps) || ranks.one_package || ranks.protocols == PROTO_LL128);
        break;
      case ALGO_ONE_SHOT:
        EXPECT_LE(steps.algorithm, ALGORITHM_LINES_ONE_SHOT);
        EXPECT_FALSE(steps.tries_direct);
        break;
      default:
        EXPECT_EQ(steps.algorithm,
                  ranks.algorithm == ALGO_TWO_SHOT ? ALGORITHM_LINES_TWO_SHOT : ALGORITHM_STAGED);
        EXPECT_EQ(steps.tries_direct, ranks.algorithm == ALGO_DIRECT);
    }
  });
}

TEST(Plan, GridsAndStepsAreWhatTheKernelsCanRun) {
  ForManyCalls([](const shape &, const scratch &, const schedule &planned) {
    for (const int blocks : {planned.useful_blocks, planned.useful_direct_blocks}) {
      EXPECT_GE(blocks, 1);
      EXPECT_LE(blocks, MAX_BLOCKS);
    }
    EXPECT_GE(planned.plan.steps, planned.plan.tries_direct ? 3 : 2);
    EXPECT_EQ(planned.kernel / ELEMENT_COUNT == FAMILY_lines, UsesLines(planned.plan));
    EXPECT_EQ(planned.kernel / ELEMENT_COUNT == FAMILY_bulk,
              planned.plan.algorithm == ALGORITHM_STAGED);
  });
}

}  // namespace
