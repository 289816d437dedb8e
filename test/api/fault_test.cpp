// Ranks that disagree, leave, die or are stopped.
#include <numeric>
#include <optional>

#include "support/graphs.h"
#include "support/job_test.h"
#include "support/launcher.h"
#include "support/options.h"

namespace {

constexpr size_t kSmall = 100;
constexpr size_t kLarge = 1100009;

const char *FunctionOf(const Call &call, const char *half_of_message) {
  return call.operation == Operation::kMessage ? half_of_message : NameOf(call.operation);
}

// The last rank makes the odd call.
void ExpectMismatch(Driver &driver, const Path &path, const Call &usual, const Call &odd) {
  SCOPED_TRACE(usual.Describe() + " against " + odd.Describe() + ", path " + path.name);
  driver.AllowWarnings();
  Comm comm(driver, path);
  Batch batch(driver, {usual, odd}, path);
  std::optional<Deadline> deadline(std::in_place, SOURCE("the error"), kErrorLimit);
  const ncclResult_t result = driver.Together([&](const Rank &rank) {
    return batch.IssueFor(rank, comm, rank.number == driver.last_rank() ? 1 : 0);
  });
  // A rank that only sends may be done before another notices.
  ncclResult_t error = comm.AwaitError(result);
  driver.Barrier();
  if (error == ncclSuccess) error = comm.AsyncError();
  deadline.reset();
  EXPECT_ERROR(error, ncclInvalidUsage, FunctionOf(usual, "Send"), std::to_string(usual.count),
               FunctionOf(odd, "Recv"), std::to_string(odd.count));
  batch.CheckOnlyGuards();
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
  batch.CheckOnlyGuards();
  comm.End(ncclCommAbort);
}

// The last rank takes part in one call and then goes, while the others wait for it in the next.
void LoseLastRank(Driver &driver, const Comm &comm, const Call &call,
                  const std::function<void()> &go) {
  SCOPED_TRACE(call.Describe());
  driver.AllowWarnings();
  Batch batch(driver, {call, call});
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  if (driver.drives(driver.last_rank())) {
    SleepMicroseconds(20000);
    go();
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
      for (const auto end : {ncclCommDestroy, ncclCommAbort}) {
        Comm comm(driver);
        LoseLastRank(driver, comm, call, [&] { comm.End(end); });
      }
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

// The others are still reading its data when it exits, and go on once its death has been noticed.
JOB_TEST(Departure, ByAnExitAfterTheLastCallHarmsNoOne, Processes(3)) {
  const Comm comm(driver, kDefaultPath, Hold(0, 3000));
  Batch batch(driver, {{kSmall},
                       {70001},
                       CallOf(Operation::kBroadcast, 70001, 2),
                       MessageOf(2, 0, 5),
                       MessageOf(0, 1, kSmall),
                       MessageOf(1, 0, kLarge)});
  for (size_t call = 0; call < 3; call++) batch.Issue(comm, call);
  if (driver.drives(2)) {
    batch.Issue(comm, 3);
    EXPECT_TRUE(driver.Drain());
    driver.Die(Death::kExit);
  }
  while (driver.SecondsSinceDeath() < 0.5) SleepMicroseconds(10000);
  for (size_t call = 3; call < batch.size(); call++) {
    if (driver.drives(1)) SleepMicroseconds(20000);
    batch.Issue(comm, call);
  }
  batch.Check();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

void ExpectShrinkToWork(Driver &driver, const Comm &broken, int flags) {
  int dead = driver.last_rank();
  ncclComm_t handle = nullptr;
  MUST(ncclCommShrink(broken.first(), &dead, 1, &handle, nullptr, flags));
  std::vector<int> survivors(dead);
  std::iota(survivors.begin(), survivors.end(), 0);
  Calls calls = Sums({kSmall, kLarge / 4});
  for (Call &call : calls) call.members = &survivors;
  RunCalls(driver, Comm(driver, {handle}), calls);
}

void DieInACall(Driver &driver, Death how, const Call &call) {
  const Comm comm(driver);
  LoseLastRank(driver, comm, call, [&] { driver.Die(how); });
  ExpectShrinkToWork(driver, comm, NCCL_SHRINK_DEFAULT);
}

JOB_TEST(DeadPeer, ThatWasKilledIsNamedInASmallCall, Processes(3)) {
  DieInACall(driver, Death::kKill, {kSmall});
}

JOB_TEST(DeadPeer, ThatCrashedIsNamedInALargeCall, Processes(3)) {
  DieInACall(driver, Death::kCrash, {kLarge});
}

JOB_TEST(DeadPeer, ThatExitedEndsAWaitingRecv, Processes(2)) {
  DieInACall(driver, Death::kExit, MessageOf(1, 0, kLarge));
}

// Several replays are queued, and all must end.
void DieInAReplay(Driver &driver, Death how, const Calls &calls) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, calls);
  Graphs graphs(driver, [&] { batch.IssueAll(comm); });
  graphs.Launch(0, -1);
  batch.Check();
  if (driver.drives(driver.last_rank())) {
    SleepMicroseconds(20000);
    driver.Die(how);
  }
  for (int replay = 0; replay < 3; replay++) graphs.Launch(0, -1);
  ExpectLossOfLastRank(driver, comm, batch, batch.size());
  batch.CheckOnlyGuards();
  ExpectShrinkToWork(driver, comm, NCCL_SHRINK_ABORT);
}

JOB_TEST(DeadPeer, ThatWasKilledEndsReplays, Only(Needs::kGpu, Processes(3))) {
  DieInAReplay(driver, Death::kKill, {{kLarge}, {kSmall}});
}

JOB_TEST(DeadPeer, ThatCrashedEndsReplays, Only(Needs::kGpu, Processes(2))) {
  DieInAReplay(driver, Death::kCrash, {MessageOf(1, 0, kLarge), MessageOf(0, 1, kLarge)});
}

JOB_TEST(DeadPeer, ThatExitedEndsReplays, Only(Needs::kGpu, Processes(2))) {
  DieInAReplay(driver, Death::kExit, {{kSmall}, CallOf(Operation::kAllGather, kLarge)});
}

int StopSeconds() {
  return std::max(Options::Get().stop_seconds, 1);
}

// The first large call needs the stopped process's helper thread too.
void OutlastAStop(Driver &driver) {
  const Comm comm(driver);
  Batch batch(driver, {{kSmall}, MessageOf(2, 1, kLarge), {kLarge}, {kSmall}});
  batch.Issue(comm, 0);
  if (driver.drives(2)) SleepMicroseconds(50000);
  if (driver.drives(0)) {
    driver.Stop(2, [&] {
      SleepMicroseconds(StopSeconds() * 1000000);
      EXPECT_EQ(comm.AsyncError(), ncclSuccess);
    });
  }
  for (size_t call = 1; call < batch.size(); call++) batch.Issue(comm, call);
  batch.Check();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

TEST(SlowPeer, ThatIsStoppedAndContinuesCausesNoError) {
  EXPECT_EQ(RunJob({Processes(3), OutlastAStop}, 30 + (2 * StopSeconds())), "");
}

}  // namespace
