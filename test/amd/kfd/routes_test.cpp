// Engine choice, queue sharing and the doorbell rule, which need no driver.
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <random>
#include <set>
#include <vector>

extern "C" {
#include "transport/engines/anvil/routes.h"
}

namespace {

partition At(int hive_place, int function) {
  partition place{};
  place.hive_place = hive_place;
  snprintf(place.bus_id, sizeof place.bus_id, "0000:05:00.%d", function);
  return place;
}

engine_choice Choose(const partition &from, const partition &to, int engines, uint32_t mask = 0) {
  const engine_question question = {&from, &to, 2, engines - 2, mask};
  return route_choose_engine(&question);
}

#define EXPECT_CHOICE(choice, expected_engine, expected_source) \
  EXPECT_EQ(std::pair((choice).engine, (choice).source),        \
            std::pair(expected_engine, expected_source))

TEST(EngineChoice, PreferenceThenMapThenFold) {
  EXPECT_CHOICE(Choose(At(0, 0), At(1, 0), 16, 1 << 5), 5, ENGINE_PREFERRED);
  EXPECT_CHOICE(Choose(At(0, 0), At(1, 0), 16, 0xfffc), 14, ENGINE_FROM_MAP);
  EXPECT_CHOICE(Choose(At(0, 0), At(3, 1), 8, 1 << 8), 2, ENGINE_FROM_MAP);
  // The map's 14 is beyond a DPX partition's engines: (7 + 1 + 1) mod 8.
  EXPECT_CHOICE(Choose(At(0, 1), At(1, 1), 8), 1, ENGINE_FOLDED);
  EXPECT_CHOICE(Choose(At(4, 2), At(4, 5), 2, 3), 1, ENGINE_FOLDED);
}

TEST(EngineChoice, EachLinkOfAWholePackageHasItsOwnEngine) {
  for (int from = 0; from < 8; from++) {
    std::set<int> engines;
    for (int to = 0; to < 8; to++) {
      if (to != from) engines.insert(Choose(At(from, 0), At(to, 0), 16).engine);
    }
    EXPECT_EQ(engines, std::set({2, 4, 6, 8, 10, 12, 14})) << from;
  }
}

TEST(EngineChoice, CpxPeersAreSplitEvenly) {
  for (int from = 0; from < 64; from++) {
    int on_odd = 0;
    for (int to = 0; to < 64; to++) {
      on_odd += Choose(At(from / 8, from % 8), At(to / 8, to % 8), 2, 3).engine;
    }
    EXPECT_EQ(on_odd, 32) << from;
  }
}

TEST(EngineChoice, AlwaysNamesAnEngineThatExists) {
  for (unsigned seed = 0; seed < 3000; seed++) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const partition from = At(below(12) - 2, below(8));
    partition to = At(below(12) - 2, below(8));
    to.gpu_id = random();
    const uint32_t mask = below(2) == 0 ? 1U << below(32) : random();
    const engine_question question = {&from, &to, 1 + below(2), below(15), mask};
    const engine_choice choice = route_choose_engine(&question);
    ASSERT_GE(choice.engine, 0) << seed;
    ASSERT_LT(choice.engine, question.host_engines + question.xgmi_engines) << seed;
    ASSERT_EQ(choice.source == ENGINE_PREFERRED, mask == 1U << choice.engine) << seed;
  }
}

struct Sharing {
  explicit Sharing(unsigned seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const int engines = 1 + below(16);
    queues->queue_count = 1 + below(ANVIL_MAX_QUEUES);
    for (int i = 0; i < queues->queue_count; i++) {
      queues->queues[i].engine = below(engines);
      queues->queues[i].only_host_can_ring = below(2) == 0;
    }
    choices.resize(1 + below(MAX_RANKS));
    for (engine_choice &choice : choices) choice.engine = below(engines);
    ranks = static_cast<int>(choices.size());
    rank = below(ranks);
    route_share_queues(choices.data(), ranks, rank, queues.get());
  }

  [[nodiscard]] int Load(int queue) const {
    return static_cast<int>(
        std::count(queues->queue_of_peer, queues->queue_of_peer + ranks, queue));
  }

  std::unique_ptr<anvil> queues = std::make_unique<anvil>();
  std::vector<engine_choice> choices;
  int ranks;
  int rank;
};

TEST(QueueSharing, EveryPeerGetsAQueueAndItsOwnEngineIfThatHasOne) {
  for (unsigned seed = 0; seed < 300; seed++) {
    const Sharing sharing(seed);
    const anvil &made = *sharing.queues;
    std::set<int> held;
    for (int i = 0; i < made.queue_count; i++) held.insert(made.queues[i].engine);
    for (int peer = 0; peer < sharing.ranks; peer++) {
      const int queue = made.queue_of_peer[peer];
      ASSERT_EQ(queue == ANVIL_NO_QUEUE, peer == sharing.rank) << seed;
      if (peer == sharing.rank) continue;
      ASSERT_TRUE(queue >= 0 && queue < made.queue_count) << seed;
      const int wanted = sharing.choices[peer].engine;
      ASSERT_EQ(made.queues[queue].engine == wanted, held.count(wanted) == 1) << seed;
    }
  }
}

TEST(QueueSharing, AnEnginesQueuesAreLoadedAlikeAndTheHostRingsLast) {
  for (unsigned seed = 0; seed < 100; seed++) {
    const Sharing sharing(seed);
    const int count = sharing.queues->queue_count;
    for (int i = 0; i < count * count; i++) {
      const anvil_queue &a = sharing.queues->queues[i / count];
      const anvil_queue &b = sharing.queues->queues[i % count];
      if (a.engine != b.engine) continue;
      if (a.only_host_can_ring == b.only_host_can_ring) {
        ASSERT_LE(sharing.Load(i / count), sharing.Load(i % count) + 1) << seed;
      } else if (a.only_host_can_ring && sharing.Load(i / count) > 0) {
        ASSERT_GE(sharing.Load(i % count), 8) << seed;
      }
    }
  }
}

TEST(DoorbellRule, FlagsTheFirstFourSlotsOfOddEnginesUntilTheyMove) {
  for (const uintptr_t area : {0x7f0000000000U, 0x7f0000001000U}) {
    for (unsigned i = 0; i < 128; i++) {
      const unsigned engine = i / 8;
      const unsigned slot = i % 8;
      const uintptr_t old = area + 0x800 + 0x50 * engine + 0x1000 * (slot % 2) + 8 * (slot / 2);
      EXPECT_EQ(route_misses_doorbell(old), engine % 2 == 1 && slot < 4) << i;
      EXPECT_FALSE(route_misses_doorbell(old + 16 * (engine % 2))) << i;
    }
    for (unsigned offset = 0; offset < 0x800; offset += 8) {
      EXPECT_FALSE(route_misses_doorbell(area + offset)) << offset;
    }
  }
}

}  // namespace
