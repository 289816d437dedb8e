#include "tests/traffic.h"

#include <sys/mman.h>

#include <array>

namespace {

using CountersByProcess = std::array<EngineCounters, Board::kMaxDrivers>;

constexpr std::array kFields = {&EngineCounters::open_queues,
                                &EngineCounters::kernel_doorbells,
                                &EngineCounters::host_doorbells,
                                &EngineCounters::lost_doorbells,
                                &EngineCounters::stranded_queues,
                                &EngineCounters::faults,
                                &EngineCounters::bytes_rung_by_kernels,
                                &EngineCounters::bytes_rung_by_host,
                                &EngineCounters::adds,
                                &EngineCounters::wraps};
static_assert(sizeof(EngineCounters) == kFields.size() * sizeof(uint64_t));

// Mapped before the workers are forked.
CountersByProcess *const kShared = static_cast<CountersByProcess *>(mmap(
    nullptr, sizeof(CountersByProcess), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

}  // namespace

EngineCounters CountInAllProcesses(Driver &driver) {
  const int processes = driver.placement().processes;
  driver.Barrier();
  if (driver.leads_process()) {
    kShared->at(driver.ranks()[0].number / (driver.size() / processes)) = ReadEngineCounters();
  }
  driver.Barrier();
  EngineCounters total{};
  for (int process = 0; process < processes; process++) {
    for (const auto field : kFields) total.*field += kShared->at(process).*field;
  }
  return total;
}

EngineCounters Traffic(Driver &driver, const std::function<void()> &action) {
  const EngineCounters before = CountInAllProcesses(driver);
  action();
  EngineCounters gained = CountInAllProcesses(driver);
  for (const auto field : kFields) gained.*field -= before.*field;
  EXPECT_EQ(gained.lost_doorbells, 0);
  EXPECT_EQ(gained.stranded_queues, 0);
  EXPECT_EQ(gained.faults, 0);
  return gained;
}

EngineCounters RunOverQueues(Driver &driver, const Comm &comm, const Calls &calls) {
  const EngineCounters traffic = Traffic(driver, [&] { RunCalls(driver, comm, calls); });
  EXPECT_EQ(BytesCopied(traffic), BytesToMove(driver, calls));
  EXPECT_GT(traffic.adds, 0);
  return traffic;
}

void RunWithoutQueues(Driver &driver, const Comm &comm, const Calls &calls) {
  const EngineCounters traffic = Traffic(driver, [&] { RunCalls(driver, comm, calls); });
  EXPECT_EQ(traffic.kernel_doorbells + traffic.host_doorbells, 0);
}

uint64_t BytesCopied(const EngineCounters &counters) {
  return counters.bytes_rung_by_kernels + counters.bytes_rung_by_host;
}

uint64_t BytesToMove(const Driver &driver, const Calls &calls) {
  uint64_t bytes = 0;
  for (const Call &call : calls) bytes += call.bytes();
  return 2 * bytes * (driver.size() - 1);
}
