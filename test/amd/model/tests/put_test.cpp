// One-sided calls between partitions go over the SDMA queues.
#include "support/exchange.h"
#include "support/options.h"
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

// Rank 0's engine has the put, and does not begin it.
void HoldAPut(Driver &driver, Exchange &exchange) {
  const auto doorbells = [] {
    const EngineCounters counters = ReadEngineCounters();
    return counters.kernel_doorbells + counters.host_doorbells;
  };
  exchange.Register();
  if (driver.drives(0)) {
    const uint64_t before = doorbells();
    HoldEngines(true);
    MUST(exchange.Put(driver.ranks()[0], 1));
    while (doorbells() == before) SleepMicroseconds(1000);
  }
  driver.Barrier();
}

JOB_TEST(Puts, ThatAnEngineHasAreAwaitedByTheirTargetsAbort, ON_NODE(cpx, old, 9, Processes(2))) {
  for (const char *gin_type : {"7", "2"}) {
    Comm comm(driver, kDefaultPath, {{"NCCL_GIN_TYPE", gin_type}});
    Exchange exchange(driver, comm, 100003);
    HoldAPut(driver, exchange);
    if (driver.drives(0)) {
      SleepMicroseconds(50000);
      HoldEngines(false);
    } else {
      comm.End(ncclCommAbort);
      exchange.Expect(driver.ranks()[0], 0, 0, 1);
    }
    exchange.Check();
  }
}

JOB_TEST(Puts, InAStuckEngineHoldUpNoAbortAndNoStream, ON_NODE(cpx, old, 9, Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver);
  Exchange exchange(driver, comm, 100003);
  HoldAPut(driver, exchange);
  const double start = Now();
  comm.End(ncclCommAbort);
  EXPECT_LT(Now() - start, kAbortLimit);
  EXPECT_TRUE(driver.Drain());
  EXPECT_LT(Now() - start, kErrorLimit);
  while (ReadEngineCounters().open_queues > 0) SleepMicroseconds(1000);
  HoldEngines(false);
  EXPECT_EQ(ReadEngineCounters().faults, 0);
}

}  // namespace
