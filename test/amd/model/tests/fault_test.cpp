// Queues that cannot be made, and doorbells that never arrive.
#include <memory>

#include "tests/traffic.h"

namespace {

bool Mentions(const std::string &text, const std::string &phrase) {
  return text.find(phrase) != std::string::npos;
}

// KFD's nodes 0 and 1 are the CPUs, so with a stride of 5 this is rank 2's.
constexpr const char *kNodeOfRank2 = "12";

JOB_TEST(ConnectFailure, AllFallBackAndOtherQueuesSurvive, ON_NODE(cpx, old, 5, Threads(4)),
         ON_NODE(qpx, fixed, 5, Processes(4))) {
  const Comm earlier(driver, kEngines);
  const uint64_t queues = CountInAllProcesses(driver).open_queues;
  EXPECT_GE(queues, driver.size());
  {
    const Comm refused(driver, kDefaultPath,
                       {{"KFD_STAND_IN_REFUSE", kNodeOfRank2}, {"NCCL_DEBUG", "INFO"}});
    if (driver.drives(0)) {
      EXPECT_PRED2(Mentions, driver.TakeOutput(), "fall back to mapped memory, as rank 2 ");
    }
    EXPECT_EQ(CountInAllProcesses(driver).open_queues, queues);
    RunWithoutQueues(driver, refused, Sums({257, kLargeCount}));
    RunOverQueues(driver, earlier, Sums({100003}));
  }
  RunOverQueues(driver, earlier, Sums({100003}));
  RunOverQueues(driver, Comm(driver), Sums({kLargeCount}));
}

JOB_TEST(ConnectFailure, ForcedEnginesWarnAndStillWork, ON_NODE(cpx, old, 5, Grouped(3))) {
  driver.AllowWarnings();
  const Comm comm(driver, kEngines, {{"KFD_STAND_IN_REFUSE", kNodeOfRank2}});
  EXPECT_PRED2(Mentions, driver.TakeOutput(), "NCCL WARN all ranks fall back");
  EXPECT_EQ(CountInAllProcesses(driver).open_queues, 0);
  RunWithoutQueues(driver, comm, Sums({257, 1000003}));
}

// Each takes slots until there are none, and the rest must do without.
JOB_TEST(ConnectFailure, MoreCommunicatorsThanSlots, ON_NODE(cpx, old, 8, Grouped(2))) {
  std::vector<std::unique_ptr<Comm>> comms(16);
  for (auto &comm : comms) comm = std::make_unique<Comm>(driver);
  RunOverQueues(driver, *comms.front(), Sums({kLargeCount}));
  RunWithoutQueues(driver, *comms.back(), Sums({kLargeCount}));
}

Comm WithoutTheRule(Driver &driver) {
  return Comm(driver, kEngines,
              {{"PARTCCL_SDMA_DOORBELL_RULE", "0"}, {"PARTCCL_ENGINE_TIMEOUT_MS", "1000"}});
}

std::string Stall(int rank, int peer) {
  return "rank " + std::to_string(rank) +
         "'s queue on SDMA engine 1 has stalled in a transfer to rank " + std::to_string(peer);
}

// Functions 0 and 1 of a package reach each other through engine 1, whose first slot is deaf.
JOB_TEST(DoorbellRuleOff, TheOldDriverLosesTrafficAndTheStallIsNamed,
         ON_NODE(cpx, old, 1, Grouped(2)), ON_NODE(cpx, old, 1, Processes(2))) {
  driver.AllowWarnings();
  Batch batch(driver, Sums({100003}));
  Comm comm = WithoutTheRule(driver);
  const ncclResult_t error = comm.AwaitError(batch.TryIssue(comm, 0));
  EXPECT_TRUE(error == ncclSystemError || error == ncclRemoteError) << error;
  const std::string text = ncclGetLastError(comm.first());
  EXPECT_TRUE(Mentions(text, Stall(0, 1)) || Mentions(text, Stall(1, 0))) << text;
  const EngineCounters counters = CountInAllProcesses(driver);
  EXPECT_EQ(counters.lost_doorbells, 2);
  EXPECT_EQ(BytesCopied(counters), 0);
  comm.End(ncclCommAbort);
  EXPECT_EQ(CountInAllProcesses(driver).open_queues, 0);
  RunOverQueues(driver, Comm(driver, kEngines), Sums({100003}));
}

JOB_TEST(DoorbellRuleOff, TheFixedDriverLosesNothing, ON_NODE(cpx, fixed, 1, Grouped(2))) {
  RunOverQueues(driver, WithoutTheRule(driver), Sums({100003}));
}

}  // namespace
