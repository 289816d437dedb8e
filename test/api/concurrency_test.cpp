// Many ranks on one GPU, several communicators at once, and groups.
#include <thread>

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
  Calls calls = Sums({1, 257, 20011, large, 3, 150001, 4099, 1});
  calls.insert(calls.end() - 1, {CallOf(Operation::kAllGather, large / driver.size()),
                                 MessageOf(driver.last_rank(), 0, large),
                                 CallOf(Operation::kBroadcast, 257, 1), MessageOf(0, 1, 5)});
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

// Each rank has a thread and a stream for each communicator, and nothing orders the threads.
JOB_TEST(TwoCommunicators, FromAThreadEach, Threads(2), Processes(3)) {
  const Rank &rank = driver.ranks()[0];
  const std::array<Comm, kLanes> comms = {Comm(driver), Comm(driver)};
  const std::vector<Operation> operations = EveryOperation();
  Calls calls(kLanes * driver.Effort(100, 100, 30));
  for (Call &call : calls) {
    const Operation operation = operations[driver.Random() % operations.size()];
    call = RandomCall(driver, operation, driver.size(), 0, driver.Effort(22, 19, 18));
  }
  Batch batch(driver, calls);
  const auto issue = [&](size_t lane) {
    MUST(Client().device_select(rank.device));
    for (size_t call = lane; call < calls.size(); call += kLanes) {
      MUST(Invoke(calls[call], batch.OperandsOf(rank, call), rank.number, driver.size(),
                  comms.at(lane)[rank], rank.streams.at(lane)));
      driver.Progress();
    }
  };
  std::thread other(issue, 1);
  issue(0);
  other.join();
  batch.Check();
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

JOB_TEST(Scale, ExactInBoundedMemory, Grouped(63), Grouped(64, Streams::kShared), Grouped(65),
         Only(Needs::kCpu, Threads(64)), Only(Needs::kCpu, Processes(65))) {
  const int64_t before = MemoryInUse();
  const Comm comm(driver);
  const int64_t created = MemoryInUse() - before;
  EXPECT_LE(created, 64 * kMiB * driver.size() / driver.placement().processes);
  Calls calls = Sums({1, 64, 4099, driver.Effort(600011, 300007, 40009)});
  calls.push_back({1000, ncclBfloat16, Op::kAvg});
  for (const Operation operation : EveryOperation()) {
    if (operation == Operation::kAlltoAllv) continue;  // at most 60 ranks of a process can
    for (const size_t count : {3, 1031})
      calls.push_back(CallOf(operation, count, driver.last_rank()));
  }
  for (Call &call : calls) call.period = 31;
  RunCalls(driver, comm, calls);
}

JOB_TEST(Scale, EveryPath, Grouped(65)) {
  RunOnEveryPath(driver, Sums({5, 10007}));
}

JOB_TEST(Scale, TheMostRanks, Only(Needs::kCpu, Grouped(256))) {
  Calls calls = Sums({3, 1000});
  calls.insert(calls.end(), {CallOf(Operation::kAlltoAll, 3), CallOf(Operation::kReduce, 1000, 255),
                             MessageOf(255, 0, 70001)});
  for (Call &call : calls) call.period = 31;
  RunCalls(driver, Comm(driver), calls);
}

}  // namespace
