// Registering windows: on all kinds of memory, with one verdict, and with nothing left behind.
#include <thread>

#include "support/exchange.h"
#include "support/job_test.h"
#include "support/resources.h"

namespace {

constexpr size_t kSmall = 1001;
// Each message then crosses the end of a segment.
constexpr size_t kOverASegment = CLIENT_SEGMENT_BYTES + 1001;

// Between processes. For other kinds it is up to the runtime.
bool CanBeShared(const Driver &driver, Memory memory) {
  return memory == Memory::kNccl || memory == Memory::kSegments ||
         memory == Memory::kVirtualExportable || (memory == Memory::kPlain && driver.on_gpu());
}

bool CannotBeShared(const Driver &driver, Memory memory) {
  return memory == (driver.on_gpu() ? Memory::kVirtual : Memory::kPlain);
}

// A put either arrives or is refused with the reason, and one to oneself always arrives.
void PutToBoth(Driver &driver, Exchange &exchange, Memory memory) {
  const Rank &rank = driver.ranks()[0];
  const int other = 1 - rank.number;
  const bool in_one_process = driver.placement().processes == 1;
  const ncclResult_t result = exchange.Put(rank, other);
  if (result == ncclSuccess) {
    EXPECT_TRUE(in_one_process || !CannotBeShared(driver, memory));
    MUST(exchange.Wait(rank, other));
    exchange.Expect(rank, other, other, rank.number);
  } else {
    EXPECT_ERROR(result, ncclInvalidUsage, "could not be shared");
    EXPECT_FALSE(CanBeShared(driver, memory));
    EXPECT_FALSE(in_one_process && rank.number == 1 && rank.device == 0);
  }
  MUST(exchange.Put(rank, rank.number));
  MUST(exchange.Wait(rank, rank.number));
  exchange.Expect(rank, rank.number, rank.number, rank.number);
  exchange.Check();
}

JOB_TEST(Windows, EachKindOfMemory, Threads(2), Processes(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  const Rank &rank = driver.ranks()[0];
  for (const Memory memory : KindsOfMemory(driver)) {
    SCOPED_TRACE(NameOf(memory));
    Exchange exchange(driver, comm, kSmall, memory);
    exchange.Register();
    void *buffer = nullptr;
    MUST(ncclWinGetUserPtr(comm[rank], exchange.window(rank), &buffer));
    EXPECT_EQ(buffer, exchange.Inbox(rank, 0));
    PutToBoth(driver, exchange, memory);
  }
}

JOB_TEST(Windows, SpanSeveralSegments, Processes(2), MixedGrouped()) {
  const Comm comm(driver);
  Exchange exchange(driver, comm, kOverASegment, Memory::kSegments);
  exchange.Register();
  exchange.RunAllToAll();
}

JOB_TEST(Windows, SeveralInAGroupWithKindsMixed, Grouped(3), Processes(3), MixedGrouped()) {
  const Comm comm(driver);
  const Comm other(driver);
  const std::vector<Memory> kinds = {Memory::kNccl, Memory::kSegments,
                                     driver.on_gpu() ? Memory::kPlain : Memory::kNccl};
  Exchange first(driver, comm, kSmall, [&](int rank) { return kinds[rank % 3]; });
  Exchange second(driver, comm, 70001, [&](int rank) { return kinds[(rank + 1) % 3]; });
  Exchange elsewhere(driver, other, 1);
  {
    // Ranks need agree on the order only within a communicator.
    const Group group;
    driver.ForEachRank([&](const Rank &rank) {
      if (rank.number == 0) MUST(elsewhere.RegisterFor(rank));
      MUST(first.RegisterFor(rank));
      MUST(second.RegisterFor(rank));
      if (rank.number != 0) MUST(elsewhere.RegisterFor(rank));
    });
  }
  for (Exchange *exchange : {&second, &elsewhere, &first}) {
    driver.Barrier();
    exchange->RunAllToAll();
  }
}

// Ranks run ahead of each other by chance, and some registrations fail.
JOB_TEST(Windows, ManyRoundsKeepTheirRecordsApart, Threads(4), Processes(3)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  const Exchange exchange(driver, comm, kSmall);
  const Rank &rank = driver.ranks()[0];
  for (size_t round = 0; round < driver.Effort(30, 200, 30); round++) {
    const uint64_t draw = driver.Random();
    const int culprit = static_cast<int>(draw % (3 * driver.size()));
    SleepMicroseconds(static_cast<int>(Mix(draw, rank.number) % 200));
    ncclWindow_t window = nullptr;
    void *buffer = rank.number == culprit ? nullptr : exchange.Inbox(rank, 0);
    const ncclResult_t result = ncclCommWindowRegister(comm[rank], buffer, 1 + round, &window, 0);
    ASSERT_EQ(result, culprit < driver.size() ? ncclInvalidArgument : ncclSuccess) << round;
    EXPECT_EQ(window != nullptr, result == ncclSuccess);
    MUST(ncclCommWindowDeregister(comm[rank], window));
  }
}

JOB_TEST(Windows, OneRanksMistakeIsEveryRanksVerdict, Grouped(3), Processes(3)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  const ncclResult_t result = driver.Together([&](const Rank &rank) {
    if (rank.number != 1) return exchange.RegisterFor(rank);
    return ncclCommWindowRegister(comm[rank], nullptr, kSmall, &exchange.window(rank), 0);
  });
  EXPECT_ERROR(result, ncclInvalidArgument, "failed on rank", "buffer is NULL");
  for (const Rank &rank : driver.ranks()) EXPECT_EQ(exchange.window(rank), nullptr);
  exchange.Register();
  exchange.RunAllToAll();
}

JOB_TEST(Windows, APartMayBeEmpty, Processes(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  const Rank &rank = driver.ranks()[0];
  if (rank.number == 0) {
    MUST(ncclCommWindowRegister(comm[rank], nullptr, 0, &exchange.window(rank), 0));
    MUST(exchange.Put(rank, 1));
  } else {
    MUST(exchange.RegisterFor(rank));
    EXPECT_ERROR(exchange.Put(rank, 0), ncclInvalidArgument, "the 0 bytes of rank 0");
    MUST(exchange.Wait(rank, 0));
    exchange.Expect(rank, 0, 0, 1);
  }
  exchange.Check();
}

JOB_TEST(Windows, BadHandles, Threads(1)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  const Comm other(driver);
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  ncclWindow_t window = exchange.window(rank);
  ncclWindow_t spare = nullptr;
  void *buffer = exchange.Inbox(rank, 0);
  EXPECT_REFUSAL(ncclCommWindowRegister(nullptr, buffer, 1, &spare, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommWindowRegister(comm[rank], buffer, 1, nullptr, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommWindowRegister(comm[rank], buffer, SIZE_MAX, &spare, 0),
                 ncclInvalidArgument);
  EXPECT_REFUSAL(ncclWinGetUserPtr(comm[rank], window, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclWinGetUserPtr(comm[rank], nullptr, &buffer), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclWinGetUserPtr(other[rank], window, &buffer), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommWindowDeregister(other[rank], window), ncclInvalidArgument);
  exchange.RunAllToAll();

  MUST(ncclCommDeregister(comm[rank], window));
  EXPECT_REFUSAL(exchange.Put(rank, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommWindowDeregister(comm[rank], window), ncclInvalidArgument);
  exchange.window(rank) = nullptr;
}

JOB_TEST(Windows, AllReducesOnThemGoDirect,
         WithEnvironment("NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=TUNING", Processes(2))) {
  const Comm comm(driver, kDirect);
  const Rank &rank = driver.ranks()[0];
  for (const Memory memory : KindsOfMemory(driver)) {
    Batch batch(driver, Sums({600011}), memory);
    ncclWindow_t window = nullptr;
    MUST(batch.RegisterWindow(comm, rank, &window));
    driver.Barrier();
    driver.TakeOutput();
    batch.IssueAll(comm);
    const std::string log = driver.TakeOutput();
    const bool direct = log.find("direct if") != std::string::npos;
    EXPECT_FALSE(direct ? CannotBeShared(driver, memory) : CanBeShared(driver, memory))
        << NameOf(memory) << ": " << log;
    batch.Check();
    MUST(ncclCommWindowDeregister(comm[rank], window));
  }
}

void LoseLastRankInRegistration(Driver &driver, const std::function<void(Comm &)> &go) {
  driver.AllowWarnings();
  Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  const Rank &rank = driver.ranks()[0];
  if (driver.drives(driver.last_rank())) {
    SleepMicroseconds(20000);
    go(comm);
    return;
  }
  for (int attempt = 0; attempt < 3; attempt++) {
    EXPECT_ERROR(exchange.RegisterFor(rank), ncclRemoteError,
                 "rank " + std::to_string(driver.last_rank()));
    EXPECT_EQ(exchange.window(rank), nullptr);
  }
}

JOB_TEST(Windows, RegistrationEndsIfAPeerLeaves, Threads(3), Processes(3)) {
  LoseLastRankInRegistration(driver, [](Comm &comm) { comm.End(ncclCommDestroy); });
  LoseLastRankInRegistration(driver, [](Comm &comm) { comm.End(ncclCommAbort); });
}

JOB_TEST(Windows, AbortEndsARegistration, Processes(2)) {
  driver.AllowWarnings();
  Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  if (!driver.drives(0)) return;
  std::thread aborter([handle = comm.first()] {
    SleepMicroseconds(250000);
    MUST(ncclCommAbort(handle));
  });
  EXPECT_ERROR(exchange.RegisterFor(driver.ranks()[0]), ncclInvalidUsage, "aborted");
  aborter.join();
  comm.End([](ncclComm_t) { return ncclSuccess; });
}

// Rank 0 has taken its put's arguments before rank 1 goes, and starts it afterwards.
void PutLate(Driver &driver, bool aborts) {
  driver.AllowWarnings();
  Comm comm(driver);
  Exchange exchange(driver, comm, kSmall);
  exchange.Register();
  const Rank &rank = driver.ranks()[0];
  MUST(ncclGroupStart());
  if (rank.number == 0) MUST(exchange.Put(rank, 1));
  driver.Barrier();
  if (rank.number == 1) {
    if (aborts) comm.End(ncclCommAbort);
    if (!aborts) MUST(ncclCommWindowDeregister(comm[rank], exchange.window(rank)));
    exchange.window(rank) = nullptr;
    exchange.Free(rank);
  }
  driver.Barrier();
  const ncclResult_t result = ncclGroupEnd();
  // Another process learns of a deregistration a little later, and until then has its own mapping.
  const bool may_not_know = !aborts && driver.placement().processes > 1;
  if (rank.number == 0 && (result != ncclSuccess || !may_not_know)) {
    EXPECT_ERROR(result, aborts ? ncclRemoteError : ncclInvalidUsage, "rank 1");
  }
  EXPECT_TRUE(driver.Drain());
}

JOB_TEST(Windows, ALatePutHarmsNothing, Threads(2), Processes(2)) {
  PutLate(driver, false);
  PutLate(driver, true);
}

JOB_TEST(Windows, LeaveNothingBehind, Grouped(2), Processes(2)) {
  const auto use = [&](Exchange &exchange) {
    exchange.Register();
    exchange.RunAllToAll();
    driver.Barrier();
  };
  const size_t bytes = driver.on_gpu() ? kOverASegment : kOverASegment / 2;
  {
    const Comm comm(driver);
    ExpectNoLeaks(driver, 3, [&] {
      Exchange exchange(driver, comm, bytes, Memory::kSegments);
      use(exchange);
    });
  }
  size_t cycle = 0;
  ExpectNoLeaks(driver, 4, [&] {
    Comm comm(driver);
    Exchange exchange(driver, comm, bytes);
    use(exchange);
    comm.End(cycle++ % 2 == 0 ? ncclCommDestroy : ncclCommAbort);
  });
}

JOB_TEST(Windows, RegistrationEndsIfAPeerDies, Processes(2)) {
  LoseLastRankInRegistration(driver, [&](Comm &) { driver.Die(); });
}

}  // namespace
