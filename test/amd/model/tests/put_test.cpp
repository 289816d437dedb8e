// One-sided calls between partitions go over the SDMA queues.
#include "support/exchange.h"
#include "tests/traffic.h"

namespace {

EngineCounters PutToAll(Driver &driver, size_t bytes, Memory memory, const Settings &settings) {
  const Comm comm(driver, kDefaultPath, settings);
  Exchange exchange(driver, comm, bytes, memory);
  exchange.Register();
  const EngineCounters traffic = Traffic(driver, [&] { exchange.RunAllToAll(); });
  const uint64_t pairs = static_cast<uint64_t>(driver.size()) * (driver.size() - 1);
  EXPECT_EQ(BytesCopied(traffic), pairs * bytes);
  EXPECT_EQ(traffic.adds, pairs);
  return traffic;
}

// Each message takes two copy packets, and spans segments.
JOB_TEST(Puts, AreRungByKernelsOrByTheHelper, ON_NODE(cpx, old, 9, Processes(3)),
         ON_NODE(spx, fixed, 1, Threads(3))) {
  constexpr size_t kBytes = 4500001;
  EXPECT_EQ(PutToAll(driver, kBytes, Memory::kSegments, {}).host_doorbells, 0);
  EXPECT_EQ(PutToAll(driver, kBytes, Memory::kPlain, {{"NCCL_GIN_TYPE", "2"}}).kernel_doorbells, 0);
}

JOB_TEST(Puts, ReachAllPartitionsOfANode, ON_NODE(cpx, old, 1, Grouped(63))) {
  const EngineCounters traffic = PutToAll(driver, 1001, Memory::kNccl, {});
  EXPECT_GT(traffic.kernel_doorbells, 0);
  EXPECT_GT(traffic.host_doorbells, 0);
}

}  // namespace
