// All-reduces on whole nodes in each partition mode, on the old driver and the fixed one.
#include <sys/mman.h>

#include <cstdlib>

#include "support/graphs.h"
#include "tests/traffic.h"

namespace {

enum class Packages : uint8_t { kOne, kSeveral };

// A file that the workers inherit.
const std::string kSharedSlots = "/proc/self/fd/" + std::to_string(memfd_create("slots", 0));

Placement ThreadsOfProcesses(int processes, int threads) {
  return {processes, threads, 1};
}

Placement GroupsOfProcesses(int processes, int ranks) {
  return {processes, 1, ranks};
}

// The helper thread rings only where an old driver leaves too few slots that kernels can.
void ExpectRingers(const Driver &driver, const EngineCounters &traffic) {
  const char *version = std::getenv("KFD_STAND_IN_DRIVER");
  const bool fixed = version != nullptr && std::string(version) == "fixed";
  EXPECT_GT(traffic.bytes_rung_by_kernels, 0);
  if (fixed || driver.size() <= 8) {
    EXPECT_EQ(traffic.host_doorbells, 0);
  } else if (driver.size() == 63) {
    EXPECT_GT(traffic.bytes_rung_by_host, 0);
  }
}

void RunWithNothingSet(Driver &driver, Packages packages) {
  const Comm comm(driver);
  const Calls large = {{kLargeCount, ncclFloat32, Op::kSum, true}};
  RunWithoutQueues(driver, comm, Sums({1, 257, 20011, 150001}));
  if (packages == Packages::kOne) {
    RunWithoutQueues(driver, comm, large);
  } else {
    ExpectRingers(driver, RunOverQueues(driver, comm, large));
  }
}

// The fewer peers share a queue, the more calls it takes to fill its ring.
void RunAroundTheRings(Driver &driver) {
  const Comm comm(driver, kEngines, {{"PARTCCL_TEST_RING_BYTES", "4096"}});
  Calls calls(400 / driver.size());
  for (Call &call : calls) call = RandomCall(driver, 8, 16);
  const EngineCounters traffic = RunOverQueues(driver, comm, calls);
  EXPECT_GE(traffic.wraps, driver.size());
  ExpectRingers(driver, traffic);
}

void RunWithZeroCtaPolicy(Driver &driver) {
  const Comm comm(driver, kDefaultPath, {{"NCCL_CTA_POLICY", "2"}});
  ExpectRingers(driver, RunOverQueues(driver, comm, Sums({3, 100003})));
}

void RunAll(Driver &driver, Packages packages = Packages::kSeveral) {
  RunWithNothingSet(driver, packages);
  RunAroundTheRings(driver);
  RunWithZeroCtaPolicy(driver);
  EXPECT_EQ(CountInAllProcesses(driver).open_queues, 0);
}

JOB_TEST(OldDriver, CpxInOnePackage, ON_NODE(cpx, old, 1, Threads(8))) {
  RunAll(driver, Packages::kOne);
}

JOB_TEST(FixedDriver, CpxInOnePackage, ON_NODE(cpx, fixed, 1, Processes(8))) {
  RunAll(driver, Packages::kOne);
}

// A stride of 7 gives ranks in seven packages, with different functions.
JOB_TEST(OldDriver, Cpx, ON_NODE(cpx, old, 7, Processes(8)), ON_NODE(cpx, old, 1, Threads(63))) {
  RunAll(driver);
}

JOB_TEST(FixedDriver, Cpx, ON_NODE(cpx, fixed, 7, Grouped(8)),
         ON_NODE(cpx, fixed, 1, GroupsOfProcesses(7, 9))) {
  RunAll(driver);
}

JOB_TEST(OldDriver, Qpx, ON_NODE(qpx, old, 1, ThreadsOfProcesses(4, 8))) {
  RunAll(driver);
}

JOB_TEST(FixedDriver, Qpx, ON_NODE(qpx, fixed, 1, Grouped(32))) {
  RunAll(driver);
}

JOB_TEST(OldDriver, Dpx, ON_NODE(dpx, old, 1, Processes(16))) {
  RunAll(driver);
}

JOB_TEST(FixedDriver, Dpx, ON_NODE(dpx, fixed, 1, Threads(16))) {
  RunAll(driver);
}

JOB_TEST(OldDriver, Spx, ON_NODE(spx, old, 1, Grouped(8))) {
  RunAll(driver);
}

JOB_TEST(FixedDriver, Spx, ON_NODE(spx, fixed, 1, Processes(8))) {
  RunAll(driver);
}

JOB_TEST(OldDriver, VisiblePartitionsInAnyOrder,
         WithEnvironment("ROCR_VISIBLE_DEVICES=60,3,17,42 HIP_VISIBLE_DEVICES=3,0,1 "
                         "API_TEST_DEVICE_STRIDE=1",
                         Processes(3))) {
  client_device_info first{};
  MUST(Client().device_describe(0, &first));
  EXPECT_STREQ(first.bus_id, "0000:a7:00.2");
  RunWithNothingSet(driver, Packages::kSeveral);
}

// A stride of 0 puts all ranks on one partition, whose two engines' slots they must divide.
JOB_TEST(OldDriver, ProcessesShareAPartitionsSlots, ON_NODE(cpx, old, 0, Processes(4))) {
  const Comm comm(driver, kEngines, {{"KFD_STAND_IN_SLOTS", kSharedSlots}});
  RunOverQueues(driver, comm, Sums({3, 1000003}));
}

// Each call's data passes through the buffers of the first, which is captured.
void Replay(Driver &driver, const Comm &comm, Batch &batch) {
  Graphs graphs(driver, [&] { batch.Issue(comm, 0); });
  for (size_t call = 1; call < batch.size(); call++) {
    batch.Copy(call, 0);
    graphs.Launch(0, 1);
    batch.Copy(0, call);
  }
  batch.Disregard(0);
  batch.Check();
}

EngineCounters ReplayOverQueues(Driver &driver, const Comm &comm, size_t count, size_t replays) {
  const Call call = {count, ncclBfloat16, Op::kAvg};
  Batch batch(driver, Calls(1 + replays, call));
  const EngineCounters traffic = Traffic(driver, [&] { Replay(driver, comm, batch); });
  EXPECT_EQ(BytesCopied(traffic), replays * BytesToMove(driver, {call}));
  return traffic;
}

JOB_TEST(Captured, ReplaysFeedTheQueues, ON_NODE(cpx, old, 7, Threads(4)),
         ON_NODE(qpx, old, 3, Processes(3)), ON_NODE(spx, fixed, 1, Grouped(3))) {
  ExpectRingers(driver, ReplayOverQueues(driver, Comm(driver), 2 * kLargeCount, 2));
  const Comm by_helper(driver, kEngines,
                       {{"NCCL_GIN_TYPE", "2"}, {"PARTCCL_TEST_RING_BYTES", "4096"}});
  const EngineCounters traffic = ReplayOverQueues(driver, by_helper, 10007, 41);
  EXPECT_EQ(traffic.kernel_doorbells, 0);
  EXPECT_GT(traffic.wraps, 0);
}

}  // namespace
