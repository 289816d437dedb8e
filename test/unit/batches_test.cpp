// How a group's calls are cut into batches.
#include <gtest/gtest.h>

#include <random>
#include <vector>

extern "C" {
#include "library.h"
}

namespace {

using Calls = std::vector<grouped_call>;

// Each rank makes its share of one list of calls, and the ranks' calls interleave at random.
Calls Interleave(std::mt19937 &random, int streams) {
  std::vector<int> program(1 + (random() % 12));
  for (int &crew : program) crew = static_cast<int>(random() % GROUP_CREWS);
  Calls calls;
  std::vector<size_t> done(GROUP_RANKS);
  while (calls.size() < GROUP_RANKS * program.size()) {
    const int rank = static_cast<int>(random() % GROUP_RANKS);
    if (done[rank] < program.size())
      calls.push_back({program[done[rank]++], rank, rank % streams, 0, 0, 0});
  }
  return calls;
}

TEST(Batches, HoldOneCallEachAndKeepEveryRanksOrder) {
  for (unsigned seed = 0; seed < 500; seed++) {
    std::mt19937 random(seed);
    Calls calls = Interleave(random, 1 + static_cast<int>(seed % GROUP_RANKS));
    ASSERT_EQ(batch_calls(calls.data(), calls.size()), calls.size() / GROUP_RANKS) << seed;
    for (auto later = calls.begin(); later != calls.end(); later++) {
      ASSERT_EQ(later->times_launched, 1) << seed;
      for (auto earlier = calls.begin(); earlier != later; earlier++) {
        const bool one_call = earlier->crew == later->crew && earlier->number == later->number;
        ASSERT_EQ(earlier->batch == later->batch, one_call) << seed;
        ASSERT_TRUE(earlier->rank != later->rank || earlier->batch < later->batch) << seed;
      }
    }
  }
}

TEST(Batches, WaitForWhatPrecedesAnyMemberInItsStream) {
  Calls calls = {{0, 0, 0, 0, 0, 0}, {1, 1, 1, 0, 0, 0}, {0, 1, 1, 0, 0, 0}};
  ASSERT_EQ(batch_calls(calls.data(), calls.size()), 2);
  EXPECT_EQ(calls[1].batch, 0);
  EXPECT_EQ(calls[0].batch, 1);
}

}  // namespace
