// Where buffers come from, and that everything taken is given back.
#include "support/job_test.h"
#include "support/resources.h"

namespace {

enum class Registered : uint8_t { kNone, kEvenRanks, kAll, kAllButTheFirstCall };
constexpr unsigned kRegistrations = 4;

void RunRegistered(Driver &driver, const Comm &comm, Batch &batch, Registered registered) {
  SCOPED_TRACE("registration " + std::to_string(unsigned(registered)));
  std::vector<void *> handles(driver.ranks().size());
  driver.ForEachRank([&](const Rank &rank) {
    if (registered == Registered::kNone) return;
    if (registered == Registered::kEvenRanks && rank.number % 2 != 0) return;
    handles[rank.local] =
        batch.Register(comm, rank, registered == Registered::kAllButTheFirstCall ? 1 : 0);
  });
  driver.Barrier();
  batch.IssueAll(comm);
  batch.Check();
  driver.ForEachRank(
      [&](const Rank &rank) { MUST(ncclCommDeregister(comm[rank], handles[rank.local])); });
}

Calls InteriorCalls() {
  Calls calls = Sums({70001, 100, 300007});
  calls.push_back({30011, ncclFloat16, Op::kMax, false, Alignment::kElement});
  return calls;
}

JOB_TEST(Allocators, EachKindWithEachRegistration, Threads(2), Processes(2)) {
  const Comm comm(driver, kDirect);
  for (const Memory memory : KindsOfMemory(driver)) {
    for (unsigned registered = 0; registered < kRegistrations; registered++) {
      Batch batch(driver, InteriorCalls(), memory);
      RunRegistered(driver, comm, batch, Registered(registered));
    }
  }
}

JOB_TEST(Allocators, KindsMixedAcrossRanks, Grouped(3), Processes(3), MixedThreads()) {
  const std::vector<Memory> kinds = KindsOfMemory(driver);
  for (const Path &path : {kDirect, kDefaultPath}) {
    const Comm comm(driver, path);
    for (size_t shift = 0; shift < kinds.size(); shift++) {
      for (const Registered registered : {Registered::kNone, Registered::kAll}) {
        Batch batch(driver, InteriorCalls(),
                    [&](int rank) { return kinds[(rank + shift) % kinds.size()]; });
        RunRegistered(driver, comm, batch, registered);
      }
    }
  }
}

// Allocators hand out the address that was just freed, so a stale mapping gives stale data.
JOB_TEST(Allocators, FreedAndAllocatedAgain, Processes(2), MixedGrouped()) {
  const Comm comm(driver, kDirect);
  for (const Memory memory :
       {Memory::kNccl, Memory::kPlain, Memory::kVirtualExportable, Memory::kSegments}) {
    for (const Registered registered : {Registered::kAll, Registered::kAll, Registered::kNone,
                                        Registered::kNone, Registered::kAll}) {
      Batch batch(driver, Sums({300007}), memory);
      RunRegistered(driver, comm, batch, registered);
    }
  }
}

JOB_TEST(Allocators, OneAllocationServesCommunicatorsMadeBeforeAndAfter, Processes(2)) {
  const Comm earlier(driver, kDirect);
  Batch batch(driver, Sums({70001, 70001}), Memory::kNccl);
  const Comm later(driver, kDirect);
  batch.Issue(earlier, 0);
  batch.Issue(later, 1);
  batch.Check();
}

// The late rank must still find the others' buffers mapped.
JOB_TEST(Allocators, DeregisteredWhileTheCallIsQueued, Only(Needs::kGpu, Processes(3))) {
  const Comm comm(driver, kDirect);
  Batch batch(driver, Sums({300007}), Memory::kVirtualExportable);
  void *handle = batch.Register(comm, driver.ranks()[0], 0);
  driver.Barrier();
  if (driver.drives(1)) SleepMicroseconds(400000);
  batch.IssueAll(comm);
  MUST(ncclCommDeregister(comm.first(), handle));
  batch.Check();
}

JOB_TEST(Allocators, MemAllocWorksInAnOpenGroup, Grouped(2)) {
  const Comm comm(driver);
  std::optional<Batch> batch;
  {
    const Group group;
    batch.emplace(driver, SmallToLarge(), Memory::kNccl);
    batch->IssueAll(comm);
  }
  batch->Check();
}

// As with PyTorch's expandable segments: tensors start and end anywhere in a row of segments.
JOB_TEST(Allocators, HundredsOfRegistrationsInOneRange, Processes(2)) {
  constexpr size_t kTensors = 200;
  const ScopedSettings logged(driver, {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "TUNING"}});
  const Comm comm(driver, kDirect);
  const Rank &rank = driver.ranks()[0];
  Batch batch(driver, Sums(std::vector<size_t>(kTensors, 5003)), Memory::kSegments);
  std::vector<void *> handles(kTensors);
  for (size_t call = 0; call < kTensors; call++) handles[call] = batch.Register(comm, rank, call);
  for (size_t call = 1; call < kTensors; call += 2) {
    MUST(ncclCommDeregister(comm.first(), handles[call]));
  }
  driver.Barrier();
  batch.IssueAll(comm);
  batch.Check();
  const std::string log = driver.TakeOutput();
  EXPECT_NE(log.find("direct"), std::string::npos);
  EXPECT_EQ(log.find("buffers are not shared"), std::string::npos);
  for (size_t call = 0; call < kTensors; call += 2) {
    MUST(ncclCommDeregister(comm.first(), handles[call]));
  }
}

void ExpectMemoryBack(Driver &driver, Memory memory, Registered registered) {
  const Comm comm(driver, kDirect);
  const Calls calls = Sums({driver.on_gpu() ? size_t{3000017} : size_t{300007}});
  ExpectNoLeaks(driver, 4, [&] {
    Batch batch(driver, calls, memory);
    RunRegistered(driver, comm, batch, registered);
  });
}

JOB_TEST(Leaks, MemFreeReturnsTheMemory, Processes(2)) {
  ExpectMemoryBack(driver, Memory::kNccl, Registered::kNone);
}

JOB_TEST(Leaks, DeregisterReturnsTheMemory, Processes(2)) {
  ExpectMemoryBack(driver, Memory::kPlain, Registered::kAll);
  ExpectMemoryBack(driver, Memory::kNccl, Registered::kAll);
  ExpectMemoryBack(driver, Memory::kSegments, Registered::kAll);
}

JOB_TEST(Leaks, InitAndDestroyOrAbort, Grouped(2), Processes(2)) {
  size_t cycle = 0;
  ExpectNoLeaks(driver, driver.Effort(24, 200, 24), [&] {
    Comm comm(driver);
    RunCalls(driver, comm, Sums({100, 30011}));
    if (cycle++ % 4 == 1) comm.End(ncclCommAbort);
  });
}

JOB_TEST(Leaks, FailedInit, Processes(2)) {
  const Settings hosts = {{"NCCL_HOSTID", driver.drives(0) ? "one" : "another"}};
  ExpectNoLeaks(driver, driver.Effort(24, 50, 24),
                [&] { EXPECT_ERROR(FailedInit(driver, hosts), ncclInvalidUsage); });
}

}  // namespace
