// Ranks that disagree, abort, leave or die.
#include <thread>

#include "support/job_test.h"

namespace {

constexpr size_t kSmall = 100;
constexpr size_t kLarge = 1100009;

void CheckOnlyGuards(Batch &batch) {
  for (size_t call = 0; call < batch.size(); call++) batch.Disregard(call);
  batch.Check();
}

const char *FunctionOf(const Call &call, const char *half_of_message) {
  return call.operation == Operation::kMessage ? half_of_message : NameOf(call.operation);
}

// The last rank makes the odd call.
void ExpectMismatch(Driver &driver, const Path &path, const Call &usual, const Call &odd) {
  SCOPED_TRACE(usual.Describe() + " against " + odd.Describe() + ", path " + path.name);
  driver.AllowWarnings();
  Comm comm(driver, path);
  Batch batch(driver, {usual, odd}, path);
  const ncclResult_t result = driver.Together([&](const Rank &rank) {
    return batch.IssueFor(rank, comm, rank.number == driver.last_rank() ? 1 : 0);
  });
  // A rank that only sends may be done before another notices.
  ncclResult_t error = comm.AwaitError(result);
  driver.Barrier();
  if (error == ncclSuccess) error = comm.AsyncError();
  EXPECT_ERROR(error, ncclInvalidUsage, FunctionOf(usual, "Send"), std::to_string(usual.count),
               FunctionOf(odd, "Recv"), std::to_string(odd.count));
  CheckOnlyGuards(batch);
  comm.End(ncclCommAbort);
}

JOB_TEST(Mismatch, CountTypeOrOperator, Threads(2), Grouped(3), Processes(3)) {
  ExpectMismatch(driver, kDefaultPath, {kSmall}, {kSmall + 1});
  ExpectMismatch(driver, kDefaultPath, {kSmall}, {kSmall, ncclInt32});
  ExpectMismatch(driver, kDefaultPath, {kSmall}, {kSmall, ncclFloat32, Op::kMax});
  ExpectMismatch(driver, kDefaultPath, {kSmall}, {kLarge});
  ExpectMismatch(driver, kDefaultPath, {kLarge}, {kSmall});
}

JOB_TEST(Mismatch, OnEveryPath, Threads(2), Processes(2)) {
  for (const Path &path : {kOneShotLL128, kWhole, kTwoShot, kDirect, kStaged}) {
    ExpectMismatch(driver, path, {kLarge}, {kLarge / 2});
    ExpectMismatch(driver, path, {kLarge}, {kLarge, ncclFloat32, Op::kProd});
  }
}

JOB_TEST(Mismatch, CollectiveRootOrCount, Grouped(3), Processes(2)) {
  const std::vector<Operation> operations = EveryCollective();
  for (size_t i = 1; operations[i - 1] != Operation::kScatter; i++) {
    const Path &path = i % 2 == 0 ? kDirect : kDefaultPath;
    const size_t count = i % 3 == 0 ? kSmall : kLarge / 8;
    const Call usual = CallOf(operations[i], count);
    ExpectMismatch(driver, path, usual, CallOf(operations[i - 1], count));
    ExpectMismatch(driver, path, usual, CallOf(operations[i], i % 2 == 0 ? count - 1 : kSmall / 2));
    if (!usual.has_root()) continue;
    ExpectMismatch(driver, path, usual, CallOf(operations[i], count, driver.last_rank()));
  }
  // Each takes the other for the root, and so both wait; or itself, and so neither has to.
  const int last = driver.last_rank();
  ExpectMismatch(driver, kDefaultPath, CallOf(Operation::kBroadcast, kSmall, last),
                 CallOf(Operation::kBroadcast, kSmall, 0));
  ExpectMismatch(driver, kDefaultPath, CallOf(Operation::kBroadcast, kSmall, 0),
                 CallOf(Operation::kBroadcast, kSmall, last));
}

JOB_TEST(Mismatch, SizeOfAMessage, Grouped(2), Processes(2)) {
  const std::vector<std::pair<size_t, size_t>> sizes = {
      {kSmall, kSmall - 1}, {kSmall, kLarge}, {kLarge, kSmall}, {kLarge, kLarge - 1}, {0, kSmall}};
  for (const auto &[sent, received] : sizes) {
    ExpectMismatch(driver, kDefaultPath, MessageOf(0, 1, sent), MessageOf(0, 1, received));
  }
  ExpectMismatch(driver, kDirect, MessageOf(0, 1, kLarge), MessageOf(0, 1, kLarge / 2));
}

JOB_TEST(Mismatch, AmongFusedCalls, Grouped(2), Processes(2)) {
  constexpr size_t kOdd = 20;
  driver.AllowWarnings();
  Comm comm(driver);
  Calls calls(40, CallOf(Operation::kAllGather, kSmall));
  calls.push_back(CallOf(Operation::kAllGather, 77));
  Batch batch(driver, calls);
  MUST(ncclGroupStart());
  driver.ForEachRank([&](const Rank &rank) {
    for (size_t call = 0; call + 1 < calls.size(); call++) {
      MUST(batch.IssueFor(rank, comm, rank.number == 1 && call == kOdd ? calls.size() - 1 : call));
    }
  });
  EXPECT_ERROR(comm.AwaitError(ncclGroupEnd()), ncclInvalidUsage, "AllGather", "100", "77");
  CheckOnlyGuards(batch);
  comm.End(ncclCommAbort);
}

// A rank may have sent its share of one call before it went, but never that of the next.
void ExpectLossOfLastRank(Driver &driver, const Comm &comm, Batch &batch, size_t first_call) {
  ncclResult_t result = ncclSuccess;
  for (size_t call = first_call; call < batch.size() && result == ncclSuccess; call++) {
    result = batch.TryIssue(comm, call);
  }
  EXPECT_ERROR(comm.AwaitError(result), ncclRemoteError,
               "rank " + std::to_string(driver.last_rank()));
}

void AbortFromAnotherThread(Driver &driver, Comm &comm, Batch &batch) {
  // A stuck call gives no sign of having begun, and must not begin after the abort.
  const int head_start = driver.on_gpu() ? 10000 : 250000;
  ncclResult_t result = driver.on_gpu() ? batch.TryIssue(comm, 0) : ncclInProgress;
  std::thread aborter([handle = comm.first(), head_start] {
    SleepMicroseconds(head_start);
    MUST(ncclCommAbort(handle));
  });
  if (!driver.on_gpu()) result = batch.TryIssue(comm, 0);
  EXPECT_EQ(result == ncclSuccess, driver.on_gpu());
  EXPECT_TRUE(driver.Drain());
  aborter.join();
  comm.End([](ncclComm_t) { return ncclSuccess; });
}

JOB_TEST(Abort, EndsAStuckCallAndPeersGetAnError, Threads(3), Processes(2)) {
  driver.AllowWarnings();
  for (const Path &path : {kOneShotLL, kDirect, kStaged}) {
    SCOPED_TRACE(path.name);
    Comm comm(driver, path);
    Batch batch(driver, Sums({4099, 4099}), path);
    const bool aborts = driver.drives(driver.last_rank());
    if (aborts) AbortFromAnotherThread(driver, comm, batch);
    driver.Barrier();
    if (!aborts) ExpectLossOfLastRank(driver, comm, batch, 0);
    CheckOnlyGuards(batch);
  }
}

JOB_TEST(Abort, EndsTheRanksOwnSendOrRecv, Threads(2), Processes(2)) {
  driver.AllowWarnings();
  for (const Call &message :
       {MessageOf(0, 1, kSmall), MessageOf(1, 0, (driver.on_gpu() ? 40 : 4) * kLarge)}) {
    Comm comm(driver);
    Batch batch(driver, {message});
    if (driver.drives(1)) AbortFromAnotherThread(driver, comm, batch);
    CheckOnlyGuards(batch);
  }
}

// The last rank takes part in one call and then goes, while the others wait for it in the next.
void LoseLastRank(Driver &driver, const Call &call, const std::function<void(Comm &)> &go) {
  SCOPED_TRACE(call.Describe());
  driver.AllowWarnings();
  Comm comm(driver);
  Batch batch(driver, {call, call});
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  if (driver.drives(driver.last_rank())) {
    SleepMicroseconds(20000);
    go(comm);
  } else if (call.operation != Operation::kMessage || driver.drives(call.receiver)) {
    ExpectLossOfLastRank(driver, comm, batch, 1);
  }
  batch.Disregard(1);
  batch.Check();
}

JOB_TEST(Departure, EndsTheCallsThatNeedTheRank, Threads(3), Processes(3)) {
  const int last = driver.last_rank();
  for (const size_t count : {kSmall, driver.Effort(kLarge, kLarge, kLarge / 4)}) {
    for (const Call &call :
         {Call{count}, CallOf(Operation::kBroadcast, count, last), MessageOf(last, 0, count)}) {
      LoseLastRank(driver, call, [](Comm &comm) { comm.End(ncclCommDestroy); });
      LoseLastRank(driver, call, [](Comm &comm) { comm.End(ncclCommAbort); });
    }
  }
}

JOB_TEST(Departure, AfterTheLastCallHarmsNoOne, Threads(3), Processes(3)) {
  for (const Path &path : EveryPath()) {
    Comm comm(driver, path, Hold(0, 3000));
    Batch batch(driver, Sums({kSmall, 20011}), path);
    batch.IssueAll(comm);
    if (driver.drives(driver.last_rank())) comm.End(ncclCommDestroy);
    batch.Check();
    EXPECT_EQ(comm.AsyncError(), ncclSuccess) << path.name;
  }
}

JOB_TEST(Departure, OfASourceLeavesItsDataToASlowReader, Threads(2), Processes(2)) {
  for (const Operation operation : {Operation::kBroadcast, Operation::kMessage}) {
    for (const Path &path : {kDefaultPath, kDirect, kStaged}) {
      Comm comm(driver, path, Hold(0, 3000));
      Batch batch(driver, {CallOf(operation, path.algorithm != nullptr ? 70001 : 5, 1)}, path);
      batch.IssueAll(comm);
      if (driver.drives(1)) comm.End(ncclCommDestroy);
      batch.Check();
      EXPECT_EQ(comm.AsyncError(), ncclSuccess) << path.name;
    }
  }
}

JOB_TEST(DeadPeer, EndsAWaitingRecv, Processes(2)) {
  LoseLastRank(driver, MessageOf(1, 0, kLarge), [&](Comm &) { driver.Die(); });
}

JOB_TEST(DeadPeer, IsNamedInASmallCall, Processes(3)) {
  LoseLastRank(driver, {kSmall}, [&](Comm &) { driver.Die(); });
}

JOB_TEST(DeadPeer, IsNamedInALargeCall, Processes(2)) {
  LoseLastRank(driver, {kLarge}, [&](Comm &) { driver.Die(); });
}

}  // namespace
