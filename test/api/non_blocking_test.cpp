// Communicators in non-blocking mode.
#include "support/circles.h"
#include "support/job_test.h"
#include "support/resources.h"

namespace {

ncclConfig_t NonBlocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

ncclResult_t Settle(const Comm &comm) {
  ncclResult_t state = comm.AsyncError();
  for (; state == ncclInProgress; state = comm.AsyncError()) SleepMicroseconds(200);
  return state;
}

// Collective. The driver of the last rank starts only when the others have seen their work pending.
void StartBeforeTheLastRank(Driver &driver, const std::function<void()> &start,
                            const std::function<void()> &while_pending) {
  const bool is_late = driver.drives(driver.last_rank());
  if (!is_late) {
    start();
    while_pending();
  }
  driver.Barrier();
  if (is_late) start();
}

JOB_TEST(NonBlocking, InitDoesNotWaitAndRefusesCallsMeanwhile, Threads(2), Processes(2),
         MixedGrouped()) {
  driver.AllowWarnings();
  const Census census(driver);
  const Maker join = Joining(driver, driver.size(), NonBlocking());
  Handles handles;
  StartBeforeTheLastRank(
      driver, [&] { handles = Make(driver, join, ncclInProgress); },
      [&] {
        ncclResult_t state = ncclSuccess;
        MUST(ncclCommGetAsyncError(handles[0], &state));
        EXPECT_EQ(state, ncclInProgress);
        int count = 0;
        ncclComm_t child = nullptr;
        EXPECT_REFUSAL(ncclCommCount(handles[0], &count), ncclInvalidArgument);
        EXPECT_REFUSAL(census.IssueFor(driver.ranks()[0], handles[0]), ncclInvalidArgument);
        EXPECT_REFUSAL(ncclCommSplit(handles[0], 0, 0, &child, nullptr), ncclInvalidArgument);
        EXPECT_REFUSAL(ncclCommFinalize(handles[0]), ncclInvalidArgument);
        EXPECT_REFUSAL(ncclCommDestroy(handles[0]), ncclInvalidArgument);
      });
  const Comm comm(driver, handles);
  MUST(Settle(comm));
  ExpectWhole(driver, comm);
}

JOB_TEST(NonBlocking, TheVariableWinsOverTheConfig, Threads(2)) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  for (const int blocking : {0, 1}) {
    const ScopedSettings scope(driver, {{"NCCL_COMM_BLOCKING", std::to_string(blocking)}});
    config.blocking = 1 - blocking;
    const Comm comm(driver, Make(driver, Joining(driver, 2, config),
                                 blocking == 0 ? ncclInProgress : ncclSuccess));
    MUST(Settle(comm));
  }
}

JOB_TEST(NonBlocking, InitAllStillWaits, Grouped(1)) {
  const ScopedSettings scope(driver, {{"NCCL_COMM_BLOCKING", "0"}});
  Handles handles(1);
  MUST(ncclCommInitAll(handles.data(), 1, nullptr));
  ExpectWhole(driver, Comm(driver, handles));
}

JOB_TEST(NonBlocking, AFailedInitShowsWhenPolled, Processes(2)) {
  driver.AllowWarnings();
  const ScopedSettings scope(driver, {{"NCCL_PROTO", driver.drives(0) ? "LL" : "LL128"}});
  const Comm comm(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
  EXPECT_ERROR(Settle(comm), ncclInvalidUsage, "NCCL_PROTO");
  EXPECT_ERROR(Census(driver).Issue(comm), ncclInvalidUsage, "init has failed");
}

// The root outlasts the test, for the rank that may yet come, so the processes are not reused.
JOB_TEST(NonBlocking, AbortStopsAnInitAndThePeersLearnOfIt, WithEnvironment("", Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver, Make(driver, Joining(driver, 3, NonBlocking()), ncclInProgress));
  driver.Barrier();
  if (driver.drives(0)) {
    comm.End(ncclCommAbort);
    EXPECT_STREQ(ncclGetLastError(nullptr), "init was stopped by ncclCommAbort");
  } else {
    EXPECT_ERROR(Settle(comm), ncclRemoteError, "rank 0");
  }
}

JOB_TEST(NonBlocking, SplitAndShrinkShowOnTheParent, Threads(3), Processes(3)) {
  driver.AllowWarnings();
  const Comm parent(driver, Make(driver, Joining(driver, 3, NonBlocking()), ncclInProgress));
  MUST(Settle(parent));
  const Census census(driver);
  Handles handles;
  StartBeforeTheLastRank(
      driver, [&] { handles = Make(driver, Splitting(parent, {{2, 0}}), ncclInProgress); },
      [&] {
        EXPECT_EQ(parent.AsyncError(), ncclInProgress);
        EXPECT_EQ(handles[0] != nullptr, driver.drives(0));
        EXPECT_EQ(census.Issue(parent), ncclInvalidArgument);
      });
  MUST(Settle(parent));
  const Comm split(driver, handles);
  ExpectCircles(driver, split, {{2, 0}});
  EXPECT_EQ(ncclCommFinalize(split.first()), driver.drives(1) ? ncclSuccess : ncclInProgress);
  MUST(Settle(split));

  const Comm shrunk(driver, Make(driver, Shrinking(parent, {0}, NCCL_SHRINK_ABORT),
                                 driver.drives(0) ? ncclSuccess : ncclInProgress));
  MUST(Settle(parent));
  ExpectCircles(driver, shrunk, {{1, 2}});
}

JOB_TEST(NonBlocking, RevokeAndAbortStopASplit, WithEnvironment("", Processes(2))) {
  driver.AllowWarnings();
  for (const bool revokes : {true, false}) {
    Comm parent(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
    MUST(Settle(parent));
    const Comm child(driver, driver.drives(0)
                                 ? Make(driver, Splitting(parent, {{0, 1}}), ncclInProgress)
                                 : Handles(1));
    if (driver.drives(1)) continue;
    if (revokes) {
      EXPECT_EQ(ncclCommRevoke(parent.first(), NCCL_REVOKE_DEFAULT), ncclInProgress);
      EXPECT_EQ(Settle(parent), ncclSuccess);
    } else {
      parent.End(ncclCommAbort);
    }
    EXPECT_ERROR(Settle(child), ncclInvalidUsage, "parent");
  }
}

JOB_TEST(NonBlocking, GrowShowsOnTheNewCommunicator, Processes(3)) {
  const Comm parent(driver, Make(driver, Joining(driver, 2)));
  ncclConfig_t config = NonBlocking();
  const Maker grow = Growing(driver, parent, 0, true, &config);
  Handles handles;
  StartBeforeTheLastRank(
      driver, [&] { handles = Make(driver, grow, ncclInProgress); },
      [&] { EXPECT_EQ(parent.AsyncError(), ncclSuccess); });
  const Comm grown(driver, handles);
  MUST(Settle(grown));
  ExpectWhole(driver, grown);
}

JOB_TEST(NonBlocking, FinalizeLastsAsLongAsTheCalls, Only(Needs::kGpu, Processes(2))) {
  const Comm comm(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
  MUST(Settle(comm));
  const Census census(driver);
  MUST(census.Issue(comm));
  census.Check({{0, 1}});
  StartBeforeTheLastRank(
      driver,
      [&] {
        MUST(census.Issue(comm));
        EXPECT_EQ(ncclCommFinalize(comm.first()), ncclInProgress);
      },
      [&] {
        SleepMicroseconds(10000);
        EXPECT_EQ(comm.AsyncError(), ncclInProgress);
      });
  MUST(Settle(comm));
  census.Check({{0, 1}});
}

JOB_TEST(NonBlocking, LeaksNothing, Threads(2)) {
  ExpectNoLeaks(driver, 3, [&] {
    const Comm parent(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
    MUST(Settle(parent));
    const Comm child(driver, Make(driver, Splitting(parent, {{1, 0}}), ncclInProgress));
    MUST(Settle(parent));
    EXPECT_EQ(ncclCommFinalize(child.first()), ncclInProgress);
    MUST(Settle(child));
  });
}

JOB_TEST(NonBlocking, CannotShareAGroupWithBlocking, Threads(1)) {
  driver.AllowWarnings();
  ncclConfig_t config = NonBlocking();
  Handles handles(2);
  MUST(ncclGroupStart());
  MUST(ncclCommInitRankConfig(&handles.front(), 1, {}, 0, &config));
  EXPECT_REFUSAL(ncclCommInitRank(&handles.back(), 1, {}, 0), ncclInvalidArgument);
  EXPECT_ERROR(ncclGroupEnd(), ncclInvalidArgument, "non-blocking");
  EXPECT_EQ(handles, Handles(2));
}

}  // namespace
