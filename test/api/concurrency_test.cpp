// Many ranks on one GPU, several communicators at once, and groups.
#include <deque>

#include "support/job_test.h"
#include "support/resources.h"

namespace {

Placements EveryWayToShareADevice() {
  Placements placements = {MixedThreads(), MixedGrouped(), Processes(2, Streams::kNull),
                           Threads(3, Streams::kNull)};
  for (const int ranks : {2, 3, 8, 16}) {
    for (const Streams streams : {Streams::kPlain, Streams::kGreenContexts, Streams::kGreenStreams,
                                  Streams::kOverlapping}) {
      placements.insert(placements.end(), {Threads(ranks, streams), Grouped(ranks, streams)});
    }
    placements.insert(placements.end(), {Grouped(ranks, Streams::kShared),
                                         Grouped(ranks, Streams::kNull), Processes(ranks)});
  }
  return placements;
}

JOB_TEST(Sharing, SmallAndLargeCallsQueued, EveryWayToShareADevice()) {
  const size_t large = driver.Effort(2100001, 600011, 300007);
  const Calls calls = Sums({1, 257, 20011, large, 3, 150001, 4099, large, 1});
  const Comm comm(driver);
  RunCalls(driver, comm, calls);
  Batch shared(driver, calls, Memory::kNccl);
  shared.IssueAll(comm);
  shared.Check();
}

JOB_TEST(Sharing, StagedCallsQueued, Threads(16, Streams::kGreenContexts),
         Threads(8, Streams::kOverlapping), Grouped(16)) {
  RunCalls(driver, Comm(driver, kStaged), SmallToLarge());
}

// The kernels of both must be resident at once when ranks issue them in opposite orders.
void RunTwoCommunicators(Driver &driver, bool opposite_orders) {
  const size_t large = driver.Effort(4200013, 300007, 300007);
  const Calls calls = Sums({large, 1000, large, 100003});
  for (const Path &path : {kDefaultPath, kDirect, kStaged}) {
    const std::array<Comm, 2> comms = {Comm(driver, path), Comm(driver, path)};
    std::array<Batch, 2> batches = {Batch(driver, calls, path), Batch(driver, calls, path)};
    const size_t first = opposite_orders ? driver.ranks()[0].number % 2 : 0;
    for (size_t call = 0; call < calls.size(); call++) {
      for (const size_t lane : {first, 1 - first})
        batches.at(lane).Issue(comms.at(lane), call, lane);
    }
    for (Batch &batch : batches) batch.Check();
  }
}

JOB_TEST(TwoCommunicators, OnSeparateStreams, Threads(2), Grouped(4), Processes(2),
         Grouped(8, Streams::kGreenStreams)) {
  RunTwoCommunicators(driver, false);
}

JOB_TEST(TwoCommunicators, InOppositeOrders, Only(Needs::kGpu, Threads(3)),
         Only(Needs::kGpu, Processes(4)), Threads(8, Streams::kGreenContexts),
         Threads(3, Streams::kOverlapping)) {
  RunTwoCommunicators(driver, true);
}

JOB_TEST(Groups, StartAtTheOutermostEnd, Threads(2), Processes(2)) {
  const Comm comm(driver);
  Batch batch(driver, SmallToLarge());
  // If rank 0 started anything before its outermost end, it would wait for rank 1 for ever.
  if (driver.drives(1)) driver.Barrier();
  {
    const Group outer;
    for (size_t call = 0; call < batch.size(); call++) {
      const Group inner;
      batch.Issue(comm, call);
    }
    if (driver.drives(0)) {
      EXPECT_TRUE(driver.Drain());
      driver.Barrier();
    }
  }
  batch.Check();
}

JOB_TEST(Groups, NeedNotMatchBetweenRanks, Threads(2), MixedGrouped()) {
  const Comm comm(driver);
  Batch batch(driver, SmallToLarge());
  {
    std::optional<Group> group;
    if (driver.drives(0)) group.emplace();
    batch.IssueAll(comm);
  }
  batch.Check();
}

JOB_TEST(Groups, OneRankAfterTheOther, Grouped(3), Grouped(3, Streams::kGreenContexts)) {
  const Comm comm(driver);
  Batch batch(driver, SmallToLarge());
  {
    const Group group;
    driver.ForEachRank([&](const Rank &rank) {
      for (size_t call = 0; call < batch.size(); call++) MUST(batch.IssueFor(rank, comm, call));
    });
  }
  batch.Check();
}

// Several communicators, each with a batch of random calls.
class Program {
 public:
  Program(Driver &driver, const std::vector<Path> &paths, size_t calls_each, unsigned highest) {
    for (const Path &path : paths) comms_.emplace_back(driver, path);
    for (const Path &path : paths) {
      Calls calls(calls_each);
      for (Call &call : calls) call = RandomCall(driver, 0, highest);
      batches_.emplace_back(driver, calls, path);
    }
    issued_.resize(paths.size());
  }

  // Issues the next call of a communicator, if it has one left.
  void Issue(size_t comm, size_t lane) {
    if (issued_[comm] == batches_[comm].size()) return;
    batches_[comm].Issue(comms_[comm], issued_[comm]++, lane);
  }
  bool done() const { return issued_ == std::vector<size_t>(issued_.size(), batches_[0].size()); }
  void Check() {
    for (Batch &batch : batches_) batch.Check();
  }

 private:
  std::deque<Comm> comms_;
  std::deque<Batch> batches_;
  std::vector<size_t> issued_;
};

JOB_TEST(Groups, ManyCallsOnSeveralCommunicators, Typical()) {
  Program program(driver, {kDefaultPath, kStaged, kTwoShot}, driver.Effort(40, 100, 15), 14);
  {
    const Group group;
    for (size_t step = 0; !program.done(); step++) program.Issue(step % 3, 0);
  }
  program.Check();
}

// One call, or a group of further steps.
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
void TakeRandomStep(Driver &driver, Program &program, size_t comms, int depth) {
  if (depth == 0 || driver.Random() % 3 != 0) {
    const size_t comm = driver.Random() % comms;
    program.Issue(comm, driver.Random() % kLanes);
    return;
  }
  const Group group;
  for (uint64_t steps = driver.Random() % 5; steps > 0; steps--) {
    TakeRandomStep(driver, program, comms, depth - 1);
  }
}

JOB_TEST(RandomPrograms, MatchTheOracle, Threads(3), Grouped(5), Processes(3), MixedGrouped(),
         Threads(4, Streams::kGreenContexts)) {
  const std::vector<Path> every_path = EveryPath();
  for (size_t round = 0; round < driver.Effort(2, 4, 1); round++) {
    const std::vector<Path> paths = {kDefaultPath, every_path[driver.Random() % every_path.size()],
                                     every_path[driver.Random() % every_path.size()]};
    Program program(driver, paths, driver.Effort(100, 100, 30), 19);
    for (size_t step = 0; !program.done(); step++) {
      const auto late_rank = static_cast<int>(driver.Random() % (8 * uint64_t(driver.size())));
      if (driver.drives(late_rank)) SleepMicroseconds(200);
      TakeRandomStep(driver, program, paths.size(), 2);
      driver.KeepInStep(step);
    }
    program.Check();
  }
}

JOB_TEST(Scale, ExactInBoundedMemory, Grouped(63), Grouped(64, Streams::kShared), Grouped(65),
         Only(Needs::kCpu, Threads(64)), Only(Needs::kCpu, Processes(65))) {
  const int64_t before = MemoryInUse();
  const Comm comm(driver);
  const int64_t created = MemoryInUse() - before;
  EXPECT_LE(created, 64 * kMiB * driver.size() / driver.placement().processes);
  Calls calls = Sums({1, 64, 4099, driver.Effort(600011, 300007, 40009)});
  calls.push_back({1000, ncclBfloat16, Op::kAvg});
  for (Call &call : calls) call.period = 31;
  RunCalls(driver, comm, calls);
}

JOB_TEST(Scale, EveryPath, Grouped(65)) {
  RunOnEveryPath(driver, Sums({5, 10007}));
}

JOB_TEST(Scale, TheMostRanks, Only(Needs::kCpu, Grouped(256))) {
  RunCalls(driver, Comm(driver), Sums({3, 1000}));
}

}  // namespace
