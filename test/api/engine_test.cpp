// All-reduces by copy engines, and the GIN settings at init.
#include "support/job_test.h"

namespace {

// On the CPU this puts packets, a ring and a helper thread under the all-reduce.
Settings ThroughQueues(Settings more = {}) {
  more.emplace_back("NCCL_GIN_TYPE", "2");
  more.emplace_back("PARTCCL_TEST_RING_BYTES", "4096");
  return more;
}

Calls RandomCalls(Driver &driver, size_t count, unsigned highest) {
  Calls calls(count);
  for (Call &call : calls) call = RandomCall(driver, 0, highest);
  return calls;
}

JOB_TEST(Engines, RandomCallsWrapTheRing, Threads(2), Grouped(3), Processes(3), MixedThreads()) {
  const Comm comm(driver, kEngines, ThroughQueues());
  RunCalls(driver, comm, RandomCalls(driver, driver.Effort(60, 120, 30), 21));
}

// A shipment then takes two launches, and more than the ring holds.
JOB_TEST(Engines, MorePeersThanALaunchTakes, Only(Needs::kCpu, Grouped(48))) {
  const Comm comm(driver, kEngines, ThroughQueues());
  RunCalls(driver, comm, Sums({1, 300007}));
}

JOB_TEST(Engines, ManyRoundsWithASlowRank, Threads(3), Threads(4, Streams::kGreenContexts),
         Processes(2)) {
  const size_t count = driver.on_gpu() ? 13000001 : 1700001;
  for (const int slow : {0, driver.size() - 1}) {
    const Comm comm(driver, kEngines, slow == 0 ? ThroughQueues(Hold(slow, 300)) : Hold(slow, 300));
    RunCalls(driver, comm, Sums({count, count / 2, 5}));
  }
}

JOB_TEST(Engines, ARankMayLeaveOnceItsCallHasEnded, Processes(3)) {
  Batch batch(driver, Sums({400001}));
  Comm comm(driver, kEngines, ThroughQueues(Hold(1, 20000)));
  batch.IssueAll(comm);
  if (!driver.drives(1)) comm.End(ncclCommDestroy);
  batch.Check();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

const Settings &Logged() {
  static const Settings settings = {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "INIT,TUNING"}};
  return settings;
}

void ExpectLogged(Driver &driver, const std::string &phrase) {
  const std::string output = driver.TakeOutput();
  EXPECT_NE(output.find(phrase), std::string::npos) << phrase << " is not in:\n" << output;
}

JOB_TEST(Engines, TheZeroCtaPolicyChoosesThem, Grouped(2)) {
  const ScopedSettings logged(driver, Logged());
  {
    const Comm comm(driver, kDefaultPath, {{"NCCL_CTA_POLICY", "2"}});
    RunCalls(driver, comm, Sums({100}));
    ExpectLogged(driver, "blocks: engines");
  }
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
  const Comm comm(driver, [&](ncclComm_t *handle, const ncclUniqueId &id, int rank) {
    return ncclCommInitRankConfig(handle, driver.size(), id, rank, &config);
  });
  RunCalls(driver, comm, Sums({100}));
  ExpectLogged(driver, "blocks: engines");
}

JOB_TEST(Gin, GreenContextsCountAsPartitions, Grouped(2, Streams::kGreenContexts)) {
  const ScopedSettings logged(driver, Logged());
  const Comm usual(driver);
  ExpectLogged(driver, "GIN is enabled: ranks are on partitions of one node");
  const Comm closed(driver, kDefaultPath, {{"NCCL_GIN_MLOPART", "0"}});
  ExpectLogged(driver, "GIN is disabled: ranks are on partitions, and NCCL_GIN_MLOPART=0");
}

JOB_TEST(Gin, WholeDevicesIgnoreThePartitionSwitch, Only(Needs::kCpu, Grouped(2))) {
  const ScopedSettings logged(driver, Logged());
  const Comm comm(driver, kDefaultPath, {{"NCCL_GIN_MLOPART", "0"}});
  ExpectLogged(driver, "GIN is enabled: no rank is on a partition");
}

JOB_TEST(Gin, AnotherTypeOnOneRankFailsAll, Processes(2)) {
  EXPECT_ERROR(FailedInit(driver, {{"NCCL_GIN_TYPE", driver.drives(1) ? "3" : "-1"}}),
               ncclInvalidUsage, "NCCL_GIN_TYPE=3", "rank 1");
  EXPECT_ERROR(FailedInit(driver, {{"NCCL_GIN_TYPE", driver.drives(1) ? "2" : "7"}}),
               ncclInvalidUsage, "differ in NCCL_GIN_TYPE");
}

}  // namespace
