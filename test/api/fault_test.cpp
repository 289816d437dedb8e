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

void ExpectMismatch(Driver &driver, const Path &path, const Call &usual, const Call &odd) {
  SCOPED_TRACE(usual.Describe() + " against " + odd.Describe() + ", path " + path.name);
  driver.AllowWarnings();
  Comm comm(driver, path);
  Batch batch(driver, {usual, odd}, path);
  const ncclResult_t result = driver.Together([&](const Rank &rank) {
    return batch.IssueFor(rank, comm, rank.number == driver.last_rank() ? 1 : 0);
  });
  EXPECT_ERROR(comm.AwaitError(result), ncclInvalidUsage);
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
  for (const Path &path : {kOneShotLL128, kTwoShot, kDirect, kStaged}) {
    ExpectMismatch(driver, path, {kLarge}, {kLarge / 2});
    ExpectMismatch(driver, path, {kLarge}, {kLarge, ncclFloat32, Op::kProd});
  }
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

// The last rank takes part in one call and then goes, while the others wait for it in the next.
void LoseLastRank(Driver &driver, size_t count, const std::function<void(Comm &)> &go) {
  SCOPED_TRACE(count);
  driver.AllowWarnings();
  Comm comm(driver);
  Batch batch(driver, Sums({count, count}));
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  if (driver.drives(driver.last_rank())) {
    SleepMicroseconds(20000);
    go(comm);
  } else {
    ExpectLossOfLastRank(driver, comm, batch, 1);
  }
  batch.Disregard(1);
  batch.Check();
}

JOB_TEST(Departure, EndsTheCallsThatNeedTheRank, Threads(3), Processes(3)) {
  for (const size_t count : {kSmall, kLarge}) {
    LoseLastRank(driver, count, [](Comm &comm) { comm.End(ncclCommDestroy); });
    LoseLastRank(driver, count, [](Comm &comm) { comm.End(ncclCommAbort); });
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

JOB_TEST(DeadPeer, IsNamedInASmallCall, Processes(3)) {
  LoseLastRank(driver, kSmall, [&](Comm &) { driver.Die(); });
}

JOB_TEST(DeadPeer, IsNamedInALargeCall, Processes(2)) {
  LoseLastRank(driver, kLarge, [&](Comm &) { driver.Die(); });
}

}  // namespace
