// What a communicator holds, and giving it back for a while.

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "support/exchange.h"
#include "support/graphs.h"
#include "support/job_test.h"
#include "support/resources.h"

namespace {

constexpr size_t kLarge = 300007;
// Host memory, for the board and the rounds.
constexpr int64_t kBoardAllowance = kMiB / 4;

uint64_t Figure(const Comm &comm, ncclCommMemStat_t stat) {
  uint64_t value = UINT64_MAX;
  MUST(ncclCommMemStats(comm.first(), stat, &value));
  return value;
}

ncclResult_t Suspend(Driver &driver, const Comm &comm) {
  return driver.Together(
      [&](const Rank &rank) { return ncclCommSuspend(comm[rank], NCCL_SUSPEND_MEM); });
}

ncclResult_t Resume(Driver &driver, const Comm &comm) {
  return driver.Together([&](const Rank &rank) { return ncclCommResume(comm[rank]); });
}

// Collective.
int64_t SettledBytes(Driver &driver) {
  driver.Barrier();
  const int64_t bytes = Measure(driver).shared_bytes;
  driver.Barrier();
  return bytes;
}

JOB_TEST(Suspend, GivesTheStageBack, Grouped(3), Processes(3), MixedThreads()) {
  const Comm comm(driver, kStaged);
  Batch batch(driver, Sums({kLarge, kLarge}));
  EXPECT_EQ(Figure(comm, ncclStatGpuMemSuspend), 0);
  const int64_t unused = SettledBytes(driver);
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  const uint64_t part = Figure(comm, ncclStatGpuMemSuspend);
  const auto stage = static_cast<int64_t>(part * driver.size());
  // A GPU's runtime has pools of its own, and counts only one device's memory.
  const int64_t slack = driver.on_gpu() ? 16 * kMiB : 0;
  const int64_t least = driver.on_gpu() ? static_cast<int64_t>(part) : stage;
  const int64_t used = SettledBytes(driver);
  EXPECT_GT(part, 0);
  EXPECT_GE(used - unused, least);

  MUST(Suspend(driver, comm));
  const int64_t suspended = SettledBytes(driver);
  EXPECT_GE(used - suspended, least);
  EXPECT_LE(used - suspended, stage + slack);
  EXPECT_EQ(Figure(comm, ncclStatGpuMemSuspended), 1);
  EXPECT_EQ(Figure(comm, ncclStatGpuMemSuspend), part);

  MUST(Resume(driver, comm));
  EXPECT_GE(SettledBytes(driver) - suspended, least);
  EXPECT_EQ(Figure(comm, ncclStatGpuMemSuspended), 0);
  EXPECT_EQ(Figure(comm, ncclStatGpuMemTotal), part + Figure(comm, ncclStatGpuMemPersist));
  batch.Issue(comm, 1);
  batch.Check();
}

JOB_TEST(Suspend, WaitsForTheCallsBeforeIt, Threads(1), Grouped(2), Processes(2), MixedGrouped()) {
  for (const Path &path : {kStaged, kEngines}) {
    const Comm comm(driver, path);
    Batch batch(driver, Sums({kLarge, 100, kLarge, kLarge}));
    for (size_t call = 0; call < batch.size(); call++) {
      if (driver.drives(0)) SleepMicroseconds(2000);
      {
        const Group group;
        batch.Issue(comm, call);
        MUST(Suspend(driver, comm));
      }
      MUST(Resume(driver, comm));
    }
    batch.Check();
  }
}

JOB_TEST(Suspend, KeepsWindowsAndRegistrations, Processes(2), MixedGrouped()) {
  const Comm comm(driver, kDirect);
  Exchange exchange(driver, comm, 70001);
  exchange.Register();
  Batch batch(driver, Sums({kLarge}), Memory::kSegments);
  driver.ForEachRank([&](const Rank &rank) { batch.Register(comm, rank, 0); });
  exchange.RunAllToAll();
  exchange.Reset();
  MUST(Suspend(driver, comm));
  MUST(Resume(driver, comm));
  exchange.RunAllToAll();
  batch.IssueAll(comm);
  batch.Check();
}

JOB_TEST(Suspend, KeepsGraphs, Only(Needs::kGpu, Processes(2)), Grouped(2, Streams::kShared)) {
  const Comm comm(driver, kStaged, {{"NCCL_GRAPH_REGISTER", "0"}});
  Batch batch(driver, Sums({kLarge}));
  Graphs graphs(driver, [&] { batch.IssueAll(comm); });
  MUST(Suspend(driver, comm));
  MUST(Resume(driver, comm));
  graphs.Launch(0, -1);
  batch.Check();
}

JOB_TEST(Suspend, RefusesMisuse, Processes(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, Sums({100}));
  EXPECT_REFUSAL(ncclCommSuspend(nullptr, NCCL_SUSPEND_MEM), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommSuspend(comm.first(), 2), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommResume(nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommMemStats(comm.first(), ncclStatGpuMemTotal, nullptr), ncclInvalidArgument);
  MUST(ncclCommSuspend(comm.first(), 0));
  if (driver.drives(0)) EXPECT_ERROR(Resume(driver, comm), ncclInvalidUsage, "not suspended");

  ncclWindow_t window = nullptr;
  EXPECT_ERROR(driver.drives(0) ? Suspend(driver, comm)
                                : ncclCommWindowRegister(comm.first(), nullptr, 0, &window, 0),
               ncclInvalidUsage, "suspending", "registering a window");

  MUST(Suspend(driver, comm));
  if (driver.drives(1)) EXPECT_ERROR(Suspend(driver, comm), ncclInvalidUsage, "already");
  EXPECT_ERROR(batch.TryIssue(comm, 0), ncclInvalidUsage, "suspended", "ncclCommResume");
  EXPECT_ERROR(ncclSignal(0, 0, 0, 0, comm.first(), nullptr), ncclInvalidUsage, "suspended");
  MUST(Resume(driver, comm));
  batch.IssueAll(comm);
  batch.Check();
}

JOB_TEST(Suspend, FailsWithoutAPeer, Processes(2)) {
  driver.AllowWarnings();
  for (const bool suspended : {false, true}) {
    Comm comm(driver, kStaged);
    RunCalls(driver, comm, Sums({kLarge}));
    if (suspended) MUST(Suspend(driver, comm));
    if (driver.drives(1)) {
      comm.End(ncclCommDestroy);
    } else {
      EXPECT_ERROR(suspended ? Resume(driver, comm) : Suspend(driver, comm), ncclRemoteError,
                   "rank 1");
      EXPECT_EQ(Figure(comm, ncclStatGpuMemSuspended), suspended);
    }
  }
}

// On the CPU, memory is a file.
ncclResult_t WithoutRoomOnRank1(Driver &driver, const std::function<ncclResult_t()> &call) {
  if (!driver.drives(1)) return call();
  rlimit usual{};
  MUST_SYSTEM(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit tight = {kMiB, usual.rlim_max};
  MUST_SYSTEM(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && setrlimit(RLIMIT_FSIZE, &tight) == 0);
  const ncclResult_t result = call();
  MUST_SYSTEM(setrlimit(RLIMIT_FSIZE, &usual) == 0 && signal(SIGXFSZ, SIG_DFL) != SIG_ERR);
  return result;
}

JOB_TEST(Suspend, ResumingWithoutRoomCanBeTriedAgain, Only(Needs::kCpu, Processes(3))) {
  driver.AllowWarnings();
  const Comm comm(driver, kStaged);
  RunCalls(driver, comm, Sums({kLarge}));
  MUST(Suspend(driver, comm));
  const int64_t suspended = SettledBytes(driver);
  EXPECT_ERROR(WithoutRoomOnRank1(driver, [&] { return Resume(driver, comm); }), ncclRemoteError,
               "as rank 1 failed: cannot allocate");
  EXPECT_EQ(Figure(comm, ncclStatGpuMemSuspended), 1);
  EXPECT_EQ(SettledBytes(driver), suspended);
  MUST(Resume(driver, comm));
  RunCalls(driver, comm, Sums({kLarge}));
}

// Rank 1 makes no call until rank 0 has the stage, and rank 0's first call is waiting for it.
JOB_TEST(Stage, WaitsForNoKernelAndNoPeer, Only(Needs::kGpu, Processes(2))) {
  const Comm other(driver);
  const Comm comm(driver, kStaged);
  Batch batch(driver, Sums({100, kLarge}));
  if (driver.drives(1)) driver.Barrier();
  batch.Issue(other, 0);
  batch.Issue(comm, 1, 1);
  if (driver.drives(0)) driver.Barrier();
  batch.Check();
}

// Rank 0 leaves before anyone has needed the stage, and rank 1 as soon as it has sent.
JOB_TEST(Stage, ServesThePairThatRemains, Processes(3)) {
  constexpr size_t kBytes = 600000;
  constexpr unsigned char kValue = 0x5a;
  Comm comm(driver);
  const Rank &rank = driver.ranks()[0];
  client_stream stream = rank.streams[0];
  client_buffer buffer{};
  MUST(Client().allocate(CLIENT_MEMORY_PLAIN, kBytes, stream, &buffer));
  MUST(Client().fill(buffer.data, rank.number == 1 ? kValue : 0, kBytes, stream));
  if (rank.number == 0) comm.End(ncclCommDestroy);
  driver.Barrier();
  if (rank.number == 1) {
    MUST(ncclSend(buffer.data, kBytes, ncclUint8, 2, comm.first(), stream));
    comm.End(ncclCommDestroy);
  } else if (rank.number == 2) {
    SleepMicroseconds(50000);
    MUST(ncclRecv(buffer.data, kBytes, ncclUint8, 1, comm.first(), stream));
    MUST(Client().copy(driver.window(), buffer.data, kBytes, stream));
    EXPECT_TRUE(driver.Drain());
    EXPECT_EQ(std::count(driver.window(), driver.window() + kBytes, kValue), kBytes);
    EXPECT_GT(Figure(comm, ncclStatGpuMemSuspend), 0);
  }
  driver.Barrier();
  MUST(Client().release(&buffer, stream));
}

JOB_TEST(MemStats, AddUpToWhatWasAllocated, Only(Needs::kCpu, Grouped(3))) {
  const int64_t before = SettledBytes(driver);
  const Comm comm(driver, kStaged);
  RunCalls(driver, comm, Sums({kLarge}));
  int64_t total = 0;
  driver.ForEachRank([&](const Rank &rank) {
    uint64_t bytes = 0;
    MUST(ncclCommMemStats(comm[rank], ncclStatGpuMemTotal, &bytes));
    total += static_cast<int64_t>(bytes);
  });
  const int64_t rest = SettledBytes(driver) - before - total;
  EXPECT_GE(rest, 0);
  // Each pair's inbox for copy engines has addresses, but no memory until it is used.
  EXPECT_LE(rest, kBoardAllowance + (kMiB * driver.size() * driver.size()));
}

JOB_TEST(OneRank, HoldsNextToNothing, Threads(1)) {
  constexpr int64_t kCount = 32;
  const Calls calls = {{kLarge, ncclFloat32, Op::kSum, false},
                       {kLarge, ncclFloat32, Op::kPreMulDevice, false}};
  RunCalls(driver, Comm(driver), calls);
  Batch batch(driver, calls);
  const Resources before = Measure(driver);
  std::deque<Comm> comms;
  for (int64_t i = 0; i < kCount; i++) batch.IssueAll(comms.emplace_back(driver));
  EXPECT_TRUE(driver.Drain());
  Resources after = Measure(driver);
  // The thread that served the last id ends in its own time.
  for (int poll = 0; poll < 300 && after.threads > before.threads; poll++) {
    SleepMicroseconds(10000);
    after = Measure(driver);
  }
  EXPECT_LE(after.threads, before.threads);
  EXPECT_LE(after.descriptors, before.descriptors);
  EXPECT_LE(after.shared_bytes - before.shared_bytes, kCount * kBoardAllowance);
  EXPECT_EQ(Figure(comms.back(), ncclStatGpuMemTotal), 0);
  batch.Check();
}

JOB_TEST(OneRank, GetsAHeapForOneSidedCalls, Threads(1)) {
  const Comm comm(driver);
  Exchange exchange(driver, comm, 70001);
  exchange.Register();
  EXPECT_EQ(Figure(comm, ncclStatGpuMemPersist), 0);
  exchange.RunAllToAll();
  EXPECT_GT(Figure(comm, ncclStatGpuMemPersist), 0);
}

}  // namespace
