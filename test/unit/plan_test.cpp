// Properties of the planner, over seeded random communicators and calls.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

extern "C" {
#include "coll/plan.h"
#include "core/config.h"
#include "library.h"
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
  made.algorithm = random() % 2 ? ALGO_AUTO : static_cast<int>(random() % (ALGO_ENGINES + 1));
  made.engines = static_cast<engine_use>(random() % (ENGINES_QUEUED + 1));
  made.protocols = random() % 2 ? PROTO_ALL : 1 + static_cast<int>(random() % PROTO_ALL);
  made.cache_bytes = made.on_cpu ? 0 : (1 + (random() % 128)) * kMiB;
  return made;
}

request RandomRequest(std::mt19937_64 &random, int ranks) {
  request made{};
  made.collective = all_collectives[random() % COLLECTIVE_KINDS];
  made.type = static_cast<ncclDataType_t>(random() % ncclNumTypes);
  const uint64_t slices = HAS_FLOW(made, SEND_SLICED | RECV_SLICED) ? ranks : 1;
  const uint64_t most = std::max<uint64_t>(
      (MAX_CALL_BYTES / slices / data_types[made.type].bytes) >> (random() % 36), 1);
  made.count = random() % 4 ? 1 + (random() % most) : most;
  if (!ONLY_MOVES(made))
    made.operation = static_cast<operation>(random() % (OPERATION_SCALED_SUM + 1));
  if (HAS_FLOW(made, FROM_ROOT | TO_ROOT)) made.root = static_cast<int>(random() % ranks);
  return made;
}

template <class Check>
void ForManyShapes(Check check) {
  for (uint64_t seed = 0; seed < 20000 && !testing::Test::HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const shape ranks = RandomShape(random);
    scratch heap{};
    plan_scratch(&ranks, &heap);
    check(ranks, heap, random);
  }
}

template <class Check>
void ForManyCalls(Check check) {
  ForManyShapes([&](const shape &ranks, const scratch &heap, std::mt19937_64 &random) {
    const request call = RandomRequest(random, ranks.rank_count);
    schedule planned{};
    plan_collective(&ranks, &heap, &call, &planned);
    check(ranks, heap, planned);
  });
}

bool UsesLines(const plan &steps) {
  return steps.algorithm == ALGORITHM_LINES_ONE_SHOT || steps.algorithm == ALGORITHM_LINES_TWO_SHOT;
}

bool UsesStage(const plan &steps) {
  return steps.algorithm == ALGORITHM_STAGED || steps.algorithm == ALGORITHM_ENGINES;
}

using Region = std::pair<uint64_t, uint64_t>;  // the offset, and the bytes

Region RegionOf(slots region, uint64_t count) {
  EXPECT_EQ(region.offset % 128, 0);
  EXPECT_EQ(region.stride % 128, 0);
  return {region.offset, count * region.stride};
}

void ExpectDisjointBelow(std::vector<Region> regions, uint64_t end) {
  std::sort(regions.begin(), regions.end());
  for (size_t i = 0; i < regions.size(); i++) {
    EXPECT_LE(regions[i].first + regions[i].second,
              i + 1 < regions.size() ? regions[i + 1].first : end);
  }
}

TEST(Scratch, RegionsAreDisjointAndInsideTheHeap) {
  ForManyShapes([](const shape &ranks, const scratch &heap, std::mt19937_64 &) {
    const heap_layout &layout = heap.layout;
    const uint64_t count = ranks.rank_count;
    std::vector<Region> regions = {
        {0, sizeof(heap_state)},
        {layout.meetings, (ranks.on_cpu ? 1 : MAX_BLOCKS) * count * sizeof(uint64_t)},
        {layout.knocks, count * sizeof(uint64_t)},
        {layout.lanes, 2 * count * sizeof(lane_state)},
        {heap.port, sizeof(partcclPort_t)},
        {heap.signals, 2 * count * PARTCCL_SIGNALS * sizeof(uint64_t)},
        RegionOf(layout.headers, BRIEF_BANKS * count),
        RegionOf(layout.rings, count),
        RegionOf(layout.scattered_lines, BANKS * count)};
    ExpectDisjointBelow(regions, layout.spacing);
    regions.insert(regions.end(), {RegionOf(layout.brief_words, BRIEF_BANKS * count),
                                   RegionOf(layout.words, BANKS * count),
                                   RegionOf(layout.published_lines, BANKS * count)});
    ExpectDisjointBelow(regions, heap.first_heap_bytes);
    EXPECT_TRUE(ranks.one_memory || layout.spacing == heap.first_heap_bytes);
    EXPECT_LE(heap.first_heap_bytes, 64 * kMiB);
    // Their pairs are counted with a mask.
    for (const slots region : {layout.brief_words, layout.words, layout.rings})
      EXPECT_EQ(__builtin_popcount(region.stride), 1);
  });
}

TEST(Scratch, StagedSlotsAreDisjointAndInsideTheStage) {
  ForManyCalls([](const shape &ranks, const scratch &, const schedule &planned) {
    const plan &steps = planned.plan;
    if (ranks.rank_count == 1 || !UsesStage(steps)) return;
    const stage_layout &layout = planned.stage_layout;
    const uint64_t banks = BANKS * steps.lag;
    const bool publishes_once = ranks.one_memory && steps.algorithm == ALGORITHM_STAGED;
    ExpectDisjointBelow(
        {RegionOf(layout.inbox, banks * ranks.rank_count),
         RegionOf(layout.published, banks * (publishes_once ? 1 : ranks.rank_count))},
        layout.spacing);
  });
}

TEST(Scratch, WholeInputsFitAndLieApartFromWhatWaitsForTheHeaders) {
  ForManyCalls([](const shape &ranks, const scratch &heap, const schedule &planned) {
    if (planned.plan.algorithm != ALGORITHM_WHOLE) return;
    const stage_layout &layout = heap.stage_layout;
    EXPECT_TRUE(ranks.takes_turns || ranks.algorithm == ALGO_ONE_SHOT);
    EXPECT_LE(plan_buffer_bytes(&planned.plan, SEND_SLICED), layout.whole.stride);
    ExpectDisjointBelow(
        {RegionOf(layout.inbox, BANKS * ranks.rank_count),
         RegionOf(layout.published, BANKS * (ranks.one_memory ? 1 : ranks.rank_count)),
         RegionOf(layout.whole, BANKS)},
        layout.spacing);
  });
}

TEST(Scratch, HoldsAMessagesWindowAndItsLargestWords) {
  ForManyShapes([](const shape &ranks, const scratch &heap, std::mt19937_64 &) {
    if (ranks.rank_count == 1) return;
    const uint32_t window = plan_window_bytes(&ranks, &heap);
    EXPECT_GE(window, 16 << 10);
    EXPECT_LE(window, heap.inbox_bytes);
    EXPECT_EQ(heap.inbox_bytes, BANKS * heap.stage_layout.inbox.stride);
    const uint32_t data_pairs = (plan_most_ring_bytes(&ranks, &heap) + 7) / 8;
    EXPECT_LE(16 * (1 + data_pairs + NOTICE_PAIRS), heap.layout.rings.stride);
  });
}

TEST(Plan, NeverMovesASlotThatHasFlags) {
  ForManyCalls([](const shape &, const scratch &heap, const schedule &planned) {
    EXPECT_EQ(std::memcmp(&planned.layout, &heap.layout, sizeof heap.layout), 0);
    if (planned.plan.algorithm != ALGORITHM_WORDS) return;
    const bool is_brief = plan_is_brief(&planned.plan);
    const slots region = is_brief ? heap.layout.brief_words : heap.layout.words;
    EXPECT_EQ(std::memcmp(&planned.plan.words, &region, sizeof region), 0);
    EXPECT_EQ(planned.plan.word_bank_mask + 1, is_brief ? BRIEF_BANKS : BANKS);
  });
}

void ExpectChunksFit(const shape &ranks, const schedule &planned) {
  const plan &steps = planned.plan;
  const bool only_published =
      steps.algorithm == ALGORITHM_STAGED && ranks.one_memory &&
      (steps.collective == COLLECTIVE_BROADCAST || steps.collective == COLLECTIVE_ALL_GATHER);
  if (!only_published) {
    EXPECT_LE(steps.slot_bytes, planned.stage_layout.inbox.stride);
  }
  if (only_published || HAS_OWNERS(steps)) {
    EXPECT_LE(steps.slot_bytes, planned.stage_layout.published.stride);
  }
  EXPECT_EQ(steps.slot_bytes % (ranks.on_cpu ? 256 : 16), 0);
}

void ExpectFlaggedDataFits(const schedule &planned) {
  const plan &steps = planned.plan;
  // Else the next call would start in the bank that this one ended in.
  EXPECT_EQ(steps.rounds % 2, 1);
  EXPECT_GT(steps.steps, static_cast<int64_t>(steps.rounds));
  EXPECT_EQ(steps.slot_bytes % (UsesLines(steps) ? 16 : 8), 0);
  if (UsesLines(steps)) {
    EXPECT_TRUE(HAS_OWNERS(steps));
    EXPECT_LE(steps.slot_bytes, planned.layout.published_lines.stride / 4 * 3);
    EXPECT_TRUE(steps.algorithm == ALGORITHM_LINES_ONE_SHOT ||
                steps.slot_bytes <= planned.layout.scattered_lines.stride / 4 * 3);
    return;
  }
  EXPECT_LE(steps.slot_bytes * (HAS_FLOW(steps, SEND_SLICED) ? steps.rank_count : 1),
            steps.words.stride / 2);
  EXPECT_TRUE(steps.rounds == 1 || (HAS_OWNERS(steps) && !plan_is_brief(&steps)));
}

TEST(Plan, RoundsCoverTheDataAndFitTheirSlots) {
  ForManyCalls([](const shape &ranks, const scratch &, const schedule &planned) {
    const plan &steps = planned.plan;
    if (ranks.rank_count == 1 || steps.algorithm == ALGORITHM_WHOLE) return;
    const bool is_shared_out =
        HAS_OWNERS(steps) && (UsesStage(steps) || steps.algorithm == ALGORITHM_LINES_TWO_SHOT);
    const uint64_t slots_in_round = is_shared_out ? ranks.rank_count : 1;
    EXPECT_GE(slots_in_round * steps.rounds * steps.slot_bytes, steps.bytes);
    if (steps.tries_direct == 0) return;
    const uint64_t sharers = HAS_FLOW(steps, SEND_SLICED | RECV_SLICED) ? 1 : ranks.rank_count;
    EXPECT_GE(sharers * steps.direct_slice_bytes, steps.bytes);
    EXPECT_EQ(steps.direct_slice_bytes % (ranks.on_cpu ? 256 : 16), 0);
    if (UsesStage(steps)) {
      ExpectChunksFit(ranks, planned);
    } else {
      ExpectFlaggedDataFits(planned);
    }
  });
}

void ExpectSoundDefault(const shape &ranks, const plan &steps) {
  EXPECT_TRUE(steps.algorithm != ALGORITHM_WORDS || (ranks.protocols & PROTO_LL));
  EXPECT_TRUE(!UsesLines(steps) || (ranks.protocols & PROTO_LL128));
  // The other collectives have nothing else for large sizes.
  EXPECT_TRUE(!steps.tries_direct || (ranks.protocols & PROTO_SIMPLE) || !HAS_OWNERS(steps));
  EXPECT_TRUE(steps.algorithm != ALGORITHM_STAGED || steps.tries_direct);
  // Between packages a line may be torn.
  EXPECT_TRUE(!UsesLines(steps) || ranks.one_package || ranks.protocols == PROTO_LL128);
}

TEST(Plan, ObeysTheSettings) {
  ForManyCalls([](const shape &ranks, const scratch &, const schedule &planned) {
    const plan &steps = planned.plan;
    if (ranks.rank_count == 1) return;
    switch (ranks.algorithm) {
      case ALGO_AUTO:
        ExpectSoundDefault(ranks, steps);
        break;
      case ALGO_ONE_SHOT:
        EXPECT_TRUE(steps.algorithm <= ALGORITHM_LINES_ONE_SHOT ||
                    steps.algorithm == ALGORITHM_WHOLE || !HAS_OWNERS(steps));
        EXPECT_FALSE(steps.tries_direct);
        break;
      case ALGO_TWO_SHOT:
        EXPECT_EQ(steps.algorithm, HAS_OWNERS(steps) ? ALGORITHM_LINES_TWO_SHOT : ALGORITHM_STAGED);
        EXPECT_FALSE(steps.tries_direct);
        break;
      case ALGO_ENGINES:
        EXPECT_EQ(steps.algorithm == ALGORITHM_ENGINES,
                  ranks.engines != ENGINES_UNUSED && !ONLY_MOVES(steps));
        break;
      default:
        EXPECT_EQ(steps.algorithm, ALGORITHM_STAGED);
        EXPECT_EQ(steps.tries_direct, ranks.algorithm == ALGO_DIRECT);
    }
  });
}

TEST(Plan, GridsAndStepsAreWhatTheKernelsCanRun) {
  ForManyCalls([](const shape &, const scratch &, const schedule &planned) {
    const plan &steps = planned.plan;
    for (const int blocks : {planned.useful_blocks, planned.useful_direct_blocks}) {
      EXPECT_GE(blocks, 1);
      EXPECT_LE(blocks, MAX_BLOCKS);
    }
    EXPECT_GE(steps.steps, steps.tries_direct ? 3 : 2);
    const bool is_bulk = UsesStage(steps) || steps.algorithm == ALGORITHM_WHOLE;
    if (ONLY_MOVES(steps)) {
      EXPECT_EQ(planned.kernel, is_bulk ? KERNEL_MOVE_BULK : KERNEL_MOVE_WORDS);
      return;
    }
    EXPECT_EQ(planned.kernel / ELEMENT_COUNT == FAMILY_lines, UsesLines(steps));
    EXPECT_EQ(planned.kernel / ELEMENT_COUNT == FAMILY_bulk, is_bulk);
  });
}

// A call has 2^24 numbers for its meetings, which are counted from 1.
TEST(Plan, MeetingsAreCountable) {
  ForManyCalls([](const shape &ranks, const scratch &, const schedule &planned) {
    if (ranks.rank_count == 1 || planned.plan.algorithm != ALGORITHM_STAGED) return;
    EXPECT_LE(planned.plan.rounds + HAS_OWNERS(planned.plan), 1U << 24U);
  });
}

}  // namespace
