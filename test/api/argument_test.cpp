// Bad arguments and misuse get an error and a reason, and harm nothing.
#include "rccl/extras.h"
#include "support/job_test.h"

#pragma weak ncclAlltoAllv
#pragma weak ncclAllReduceWithBias

namespace {

constexpr size_t kCount = 100;

// A one-rank communicator and the arguments of a good call, which must still work at the end.
struct Fixture {
  explicit Fixture(Driver &driver)
      : comm(driver),
        batch(driver, Sums({kCount})),
        handle(comm.first()),
        stream(driver.ranks()[0].streams[0]),
        good(batch.OperandsOf(driver.ranks()[0], 0)) {
    driver.AllowWarnings();
  }
  ~Fixture() {
    batch.IssueAll(comm);
    batch.Check();
  }
  Fixture(const Fixture &) = delete;
  Fixture &operator=(const Fixture &) = delete;

  ncclResult_t Reduce(const void *send, void *receive, size_t count) const {
    return ncclAllReduce(send, receive, count, ncclFloat32, ncclSum, handle, stream);
  }
  ncclResult_t Reduce(ncclDataType_t type, ncclRedOp_t op) const {
    return ncclAllReduce(good.send, good.receive, kCount, type, op, handle, stream);
  }

  Comm comm;
  Batch batch;
  ncclComm_t handle;
  client_stream stream;
  Operands good;
};

JOB_TEST(Arguments, Buffers, Threads(1)) {
  const Fixture one(driver);
  auto *output = static_cast<float *>(one.good.receive);
  EXPECT_REFUSAL(one.Reduce(nullptr, output, kCount), ncclInvalidArgument);
  EXPECT_REFUSAL(one.Reduce(output, nullptr, kCount), ncclInvalidArgument);
  EXPECT_REFUSAL(one.Reduce(output, output + 9, 10), ncclInvalidArgument);
  EXPECT_REFUSAL(one.Reduce(output + 9, output, 10), ncclInvalidArgument);
  EXPECT_REFUSAL(one.Reduce(output, output, (SIZE_MAX / 4) + 2), ncclInvalidArgument);
  EXPECT_EQ(one.Reduce(output, output + 10, 10), ncclSuccess);
  EXPECT_EQ(one.Reduce(nullptr, nullptr, 0), ncclSuccess);
}

JOB_TEST(Arguments, TypesAndOperators, Threads(1)) {
  const Fixture one(driver);
  EXPECT_REFUSAL(one.Reduce(ncclNumTypes, ncclSum), ncclInvalidArgument);
  EXPECT_REFUSAL(one.Reduce(ncclFloat32, ncclNumOps), ncclInvalidArgument);
  EXPECT_REFUSAL(one.Reduce(ncclFloat32, ncclMaxRedOp), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclRedOpDestroy(ncclSum, one.handle), ncclInvalidArgument);
}

// The one rank is the root and the peer of every call.
JOB_TEST(Arguments, OfEveryOperation, Threads(1)) {
  const Fixture one(driver);
  const auto invoke = [&](const Call &call, const void *send, void *receive, ncclComm_t comm) {
    return Invoke(call, {send, receive, nullptr, one.good.send}, 0, 1, comm, one.stream);
  };
  for (const Operation operation : EveryOperation()) {
    if (operation == Operation::kAlltoAllv) continue;
    for (const Spelling spelling : {Spelling::kPlain, Spelling::kConfig}) {
      Call good = CallOf(operation, kCount);
      good.spelling = spelling;
      SCOPED_TRACE(good.Describe());
      const auto expect_refused = [&](const std::function<void(Call &)> &spoil) {
        Call bad = good;
        spoil(bad);
        EXPECT_REFUSAL(invoke(bad, one.good.send, one.good.receive, one.handle),
                       ncclInvalidArgument);
      };
      EXPECT_REFUSAL(invoke(good, nullptr, one.good.receive, one.handle), ncclInvalidArgument);
      EXPECT_REFUSAL(invoke(good, one.good.send, nullptr, one.handle), ncclInvalidArgument);
      EXPECT_REFUSAL(invoke(good, one.good.send, one.good.receive, nullptr), ncclInvalidArgument);
      expect_refused([](Call &call) { call.type = ncclNumTypes; });
      expect_refused([](Call &call) { call.count = (SIZE_MAX / 4) + 2; });
      if (!good.has_root()) continue;
      expect_refused([](Call &call) { call.root = 1; });
      expect_refused([](Call &call) { call.root = -1; });
    }
  }
}

JOB_TEST(Arguments, OfOperationsWithParts, Grouped(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, {CallOf(Operation::kAlltoAll, kCount)});
  const Rank &rank = driver.ranks()[0];
  const Operands good = batch.OperandsOf(rank, 0);
  auto *whole = static_cast<float *>(good.receive);
  const auto invoke = [&](Operation operation, size_t count, const void *send, void *receive) {
    return Invoke(CallOf(operation, count), {send, receive}, 0, 2, comm[rank], rank.streams[0]);
  };
  // Only rank 0's own part makes these calls in place.
  for (const Operation operation : {Operation::kAllGather, Operation::kGather}) {
    EXPECT_REFUSAL(invoke(operation, kCount, whole + kCount, whole), ncclInvalidArgument);
  }
  for (const Operation operation : {Operation::kReduceScatter, Operation::kScatter}) {
    EXPECT_REFUSAL(invoke(operation, kCount, whole, whole + 1), ncclInvalidArgument);
  }
  // The bytes of one part fit in a size_t, but not those of two.
  EXPECT_REFUSAL(invoke(Operation::kAlltoAll, (SIZE_MAX / 8) + 2, good.send, whole),
                 ncclInvalidArgument);
  batch.IssueAll(comm);
  batch.Check();
}

JOB_TEST(Arguments, OfMessagesAndConfigs, Threads(1)) {
  const Fixture one(driver);
  const auto send = [&](int peer) {
    return ncclSend(one.good.send, 1, ncclFloat32, peer, one.handle, one.stream);
  };
  const auto receive = [&](int peer) {
    return ncclRecv(one.good.receive, 1, ncclFloat32, peer, one.handle, one.stream);
  };
  for (const int peer : {-1, 1}) {
    EXPECT_REFUSAL(send(peer), ncclInvalidArgument);
    EXPECT_REFUSAL(receive(peer), ncclInvalidArgument);
  }
  // A message to the rank itself needs both halves in one group.
  EXPECT_REFUSAL(send(0), ncclInvalidUsage);
  EXPECT_REFUSAL(receive(0), ncclInvalidUsage);
  const ncclCollConfig_t uninitialised{};
  EXPECT_REFUSAL(ncclBroadcastConfig(one.good.send, one.good.receive, 1, ncclFloat32, 0, one.handle,
                                     one.stream, &uninitialised),
                 ncclInvalidArgument);
}

JOB_TEST(Arguments, RcclsOwn, Only(Needs::kRccl, Threads(1))) {
  const Fixture one(driver);
  EXPECT_REFUSAL(ncclAllReduceWithBias(one.good.send, one.good.receive, kCount, ncclFloat32,
                                       ncclSum, one.handle, one.stream, nullptr),
                 ncclInvalidArgument);
  const size_t number = 1;
  for (size_t missing = 0; missing < 4; missing++) {
    std::array<const size_t *, 4> arrays = {&number, &number, &number, &number};
    arrays.at(missing) = nullptr;
    EXPECT_REFUSAL(ncclAlltoAllv(one.good.send, arrays[0], arrays[1], one.good.receive, arrays[2],
                                 arrays[3], ncclFloat32, one.handle, one.stream),
                   ncclInvalidArgument);
  }
}

JOB_TEST(Arguments, PreMulSum, Threads(1)) {
  const Fixture one(driver);
  const Fixture other(driver);
  float scalar = 2;
  ncclRedOp_t op = ncclSum;
  const auto create = [](ncclRedOp_t *made, void *value, ncclDataType_t type, ncclComm_t comm) {
    return ncclRedOpCreatePreMulSum(made, value, type, ncclScalarHostImmediate, comm);
  };
  EXPECT_REFUSAL(create(nullptr, &scalar, ncclFloat32, one.handle), ncclInvalidArgument);
  EXPECT_REFUSAL(create(&op, nullptr, ncclFloat32, one.handle), ncclInvalidArgument);
  EXPECT_REFUSAL(create(&op, &scalar, ncclNumTypes, one.handle), ncclInvalidArgument);
  EXPECT_REFUSAL(create(&op, &scalar, ncclFloat32, nullptr), ncclInvalidArgument);
  MUST(create(&op, &scalar, ncclFloat32, one.handle));
  EXPECT_REFUSAL(one.Reduce(ncclInt32, op), ncclInvalidArgument);
  EXPECT_REFUSAL(other.Reduce(ncclFloat32, op), ncclInvalidArgument);
  MUST(ncclRedOpDestroy(op, one.handle));
  EXPECT_REFUSAL(one.Reduce(ncclFloat32, op), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclRedOpDestroy(op, one.handle), ncclInvalidArgument);
}

JOB_TEST(Arguments, NullPointers, Threads(1)) {
  const Fixture one(driver);
  int number = 0;
  void *pointer = nullptr;
  ncclResult_t state = ncclSuccess;
  EXPECT_ERROR(ncclGetVersion(nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclGetUniqueId(nullptr), ncclInvalidArgument);
  for (const auto query : {ncclCommCount, ncclCommUserRank, ncclCommCuDevice}) {
    EXPECT_REFUSAL(query(nullptr, &number), ncclInvalidArgument);
    EXPECT_REFUSAL(query(one.handle, nullptr), ncclInvalidArgument);
  }
  EXPECT_REFUSAL(ncclCommGetAsyncError(nullptr, &state), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommGetAsyncError(one.handle, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclMemAlloc(nullptr, 1), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommRegister(nullptr, one.good.receive, 4, &pointer), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommRegister(one.handle, one.good.receive, 4, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(
      ncclAllReduce(one.good.send, one.good.receive, 1, ncclFloat32, ncclSum, nullptr, one.stream),
      ncclInvalidArgument);
}

JOB_TEST(Arguments, ReleasingNothingSucceeds, Threads(1)) {
  const Comm comm(driver);
  EXPECT_EQ(ncclMemFree(nullptr), ncclSuccess);
  EXPECT_EQ(ncclCommDestroy(nullptr), ncclSuccess);
  EXPECT_EQ(ncclCommAbort(nullptr), ncclSuccess);
  EXPECT_EQ(ncclCommDeregister(comm.first(), nullptr), ncclSuccess);
}

JOB_TEST(Arguments, StreamOnTheCpu, Only(Needs::kCpu, Threads(1))) {
  Fixture one(driver);
  one.stream = reinterpret_cast<client_stream>(&one);
  EXPECT_REFUSAL(one.Reduce(ncclFloat32, ncclSum), ncclInvalidArgument);
}

void ExpectInitRefused(Driver &driver, int ranks, int rank, ncclConfig_t *config) {
  SCOPED_TRACE("rank " + std::to_string(rank) + " of " + std::to_string(ranks));
  const Comm::Init init = [&](ncclComm_t *handle, const ncclUniqueId &id, int) {
    return ncclCommInitRankConfig(handle, ranks, id, rank, config);
  };
  EXPECT_REFUSAL(FailedInit(driver, {}, init), ncclInvalidArgument);
}

// Ids that are never used may keep a listener, so these tests get a process of their own.
JOB_TEST(Arguments, Init, Only(Needs::kCpu, WithEnvironment("", Threads(1)))) {
  ExpectInitRefused(driver, 0, 0, nullptr);
  ExpectInitRefused(driver, 257, 0, nullptr);
  ExpectInitRefused(driver, 2, 2, nullptr);
  ExpectInitRefused(driver, 2, -1, nullptr);
  ncclComm_t handle = nullptr;
  const int no_such_device = -1;
  EXPECT_REFUSAL(ncclCommInitRank(nullptr, 1, {}, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommInitAll(nullptr, 1, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommInitAll(&handle, -1, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommInitAll(&handle, 1, &no_such_device), ncclInvalidArgument);
}

JOB_TEST(Arguments, Config, Only(Needs::kCpu, WithEnvironment("", Threads(1)))) {
  const ncclConfig_t good = NCCL_CONFIG_INITIALIZER;
  std::array<ncclConfig_t, 5> configs{};
  configs.fill(good);
  configs[0].magic = 0;
  configs[1].size = 4;
  configs[2].blocking = 2;
  configs[3].maxCTAs = 0;
  configs[4].minCTAs = 4;
  configs[4].maxCTAs = 2;
  for (size_t i = 0; i < configs.size(); i++) {
    SCOPED_TRACE("config " + std::to_string(i));
    ExpectInitRefused(driver, 1, 0, &configs.at(i));
  }
}

JOB_TEST(Usage, UnmatchedGroupEnd, Threads(1)) {
  const Fixture one(driver);
  {
    const Group empty;
  }
  EXPECT_REFUSAL(ncclGroupEnd(), ncclInvalidUsage);
}

JOB_TEST(Usage, CallAfterFinalize, Threads(1)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, Sums({kCount}));
  MUST(ncclCommFinalize(comm.first()));
  EXPECT_REFUSAL(batch.TryIssue(comm, 0), ncclInvalidUsage);
  batch.ExpectUntouched(0);
  batch.Check();
}

// Rank 1's kernel would be queued behind rank 0's, which waits for it.
JOB_TEST(Usage, UngroupedCallsOnOneStream, Grouped(2, Streams::kShared)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, Sums({kCount}));
  MUST(batch.IssueFor(driver.ranks()[0], comm, 0));
  EXPECT_ERROR(batch.IssueFor(driver.ranks()[1], comm, 0), ncclInvalidUsage, "one group");
  EXPECT_TRUE(driver.Drain());
  EXPECT_NE(comm.AsyncError(), ncclSuccess);
  batch.Disregard(0);
  batch.Check();
}

JOB_TEST(Usage, UngroupedCallsOnSeparateStreams, Only(Needs::kGpu, Grouped(2))) {
  const Comm comm(driver);
  Batch batch(driver, SmallToLarge());
  for (size_t call = 0; call < batch.size(); call++) {
    driver.ForEachRank([&](const Rank &rank) { MUST(batch.IssueFor(rank, comm, call)); });
  }
  batch.Check();
}

JOB_TEST(Usage, FailedCallMakesItsGroupStartNothing, Grouped(2), Processes(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, Sums({kCount, kCount}));
  MUST(ncclGroupStart());
  batch.Issue(comm, 0);
  EXPECT_REFUSAL(ncclAllReduce(nullptr, nullptr, 1, ncclFloat32, ncclSum, comm.first(), nullptr),
                 ncclInvalidArgument);
  EXPECT_ERROR(ncclGroupEnd(), ncclInvalidArgument);
  batch.ExpectUntouched(0);
  batch.Issue(comm, 1);
  batch.Check();
}

}  // namespace
