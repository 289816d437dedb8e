// How a group's calls are cut into batches, and which of those share a launch.
#include <gtest/gtest.h>

#include <random>
#include <vector>

extern "C" {
#include "library.h"
}

namespace {

using Calls = std::vector<grouped_call>;

int Launch(Calls &calls) {
  return batch_calls(calls.data(), static_cast<int>(calls.size()));
}

grouped_call Call(int crew, int rank, int stream) {
  grouped_call call{};
  call.crew = crew;
  call.rank = rank;
  call.stream = stream;
  return call;
}

// Each rank makes its share of one list of calls, and the ranks' calls interleave at random.
Calls Interleave(std::mt19937 &random, int streams) {
  std::vector<int> program(1 + (random() % 12));
  for (int &crew : program) crew = static_cast<int>(random() % GROUP_CREWS);
  Calls calls;
  std::vector<size_t> done(GROUP_RANKS);
  while (calls.size() < GROUP_RANKS * program.size()) {
    const int rank = static_cast<int>(random() % GROUP_RANKS);
    if (done[rank] < program.size())
      calls.push_back(Call(program[done[rank]++], rank, rank % streams));
  }
  return calls;
}

TEST(Batches, HoldOneCallEachAndKeepEveryRanksOrder) {
  for (unsigned seed = 0; seed < 500; seed++) {
    std::mt19937 random(seed);
    Calls calls = Interleave(random, 1 + static_cast<int>(seed % GROUP_RANKS));
    ASSERT_EQ(Launch(calls), calls.size() / GROUP_RANKS) << seed;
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
  Calls calls = {Call(0, 0, 0), Call(1, 1, 1), Call(0, 1, 1)};
  ASSERT_EQ(Launch(calls), 2);
  EXPECT_EQ(calls[1].batch, 0);
  EXPECT_EQ(calls[0].batch, 1);
}

bool WritesInto(const grouped_call &writer, uintptr_t start, uint64_t bytes) {
  return writer.recv < start + bytes && start < writer.recv + writer.bytes;
}

bool MayRunTogether(const grouped_call &a, const grouped_call &b) {
  if (a.crew != b.crew) return false;
  if (a.number == b.number) return true;
  if (a.bytes == 0 || b.bytes == 0) return false;
  if (a.stream != b.stream) return a.rank != b.rank;
  return !WritesInto(a, b.send, b.bytes) && !WritesInto(a, b.recv, b.bytes) &&
         !WritesInto(b, a.send, a.bytes);
}

Calls MostlyBriefCalls(std::mt19937 &random) {
  const int ranks = 1 + static_cast<int>(random() % GROUP_RANKS);
  const int streams = 1 + static_cast<int>(random() % ranks);
  const uintptr_t space = 256U << (random() % 10);
  Calls calls;
  for (size_t left = 1 + (random() % 50); left > 0; left--) {
    const int crew = random() % 16 == 0;
    const uint64_t bytes = random() % 16 == 0 ? 0 : 1 + (random() % 16);
    for (int rank = 0; rank < ranks; rank++) {
      grouped_call call =
          Call(crew, rank, random() % 64 == 0 ? GROUP_RANKS + rank : rank % streams);
      call.bytes = bytes;
      call.send = 1 + (random() % space);
      call.recv = random() % 4 == 0 ? call.send : 1 + (random() % space);
      calls.push_back(call);
    }
  }
  return calls;
}

TEST(Fusion, KeepsOrderAndDependentCallsApart) {
  for (unsigned seed = 0; seed < 300; seed++) {
    std::mt19937 random(seed);
    Calls calls = MostlyBriefCalls(random);
    Launch(calls);
    for (auto later = calls.begin(); later != calls.end(); later++) {
      ASSERT_EQ(later->times_launched, 1) << seed;
      for (auto earlier = calls.begin(); earlier != later; earlier++) {
        const bool one_call = earlier->crew == later->crew && earlier->number == later->number;
        const bool together = earlier->batch == later->batch;
        ASSERT_TRUE(together ? MayRunTogether(*earlier, *later) : !one_call) << seed;
        ASSERT_TRUE(earlier->rank != later->rank || earlier->batch <= later->batch) << seed;
      }
    }
  }
}

Calls IndependentCalls(int ranks) {
  Calls calls;
  for (int i = 0; i < 100 * ranks; i++) {
    grouped_call call = Call(0, i % ranks, i % ranks);
    call.bytes = 8;
    call.send = call.recv = 8 * (i + 1);
    calls.push_back(call);
  }
  return calls;
}

TEST(Fusion, Takes4LaunchesFor100IndependentCalls) {
  Calls calls = IndependentCalls(1);
  EXPECT_EQ(Launch(calls), 4);
}

TEST(Fusion, FitsALaunchsArguments) {
  for (int ranks = 1; ranks <= GROUP_RANKS; ranks++) {
    Calls calls = IndependentCalls(ranks);
    std::vector<int> sizes(Launch(calls));
    for (const grouped_call &call : calls) sizes[call.batch]++;
    for (const int size : sizes) {
      EXPECT_LE(size, MAX_FUSED_PER_LAUNCH);
      EXPECT_LE(size, ranks * MAX_FUSED_CALLS);
    }
  }
}

}  // namespace
