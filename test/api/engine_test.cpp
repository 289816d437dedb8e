// All-reduces and moves by copy engines, and the GIN settings at init.
#include <dlfcn.h>

#include <optional>
#include <thread>

#include "support/graphs.h"
#include "support/job_test.h"
#include "support/options.h"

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

Settings WithoutComputeUnits() {
  return {{"NCCL_CTA_POLICY", "2"}};
}

// More bytes than an inbox holds.
size_t SeveralPieces(const Driver &driver) {
  return driver.on_gpu() ? 17000003 : 2200003;
}

Calls EveryMove(const Driver &driver, size_t bytes) {
  Calls calls = {MessageOf(driver.last_rank(), 0, bytes), MessageOf(0, 0, bytes)};
  for (const Operation operation :
       {Operation::kBroadcast, Operation::kAllGather, Operation::kAlltoAll, Operation::kGather,
        Operation::kScatter}) {
    calls.push_back(CallOf(operation, bytes, driver.last_rank(), ncclUint8));
  }
  return calls;
}

// Reductions keep their data where the inboxes are.
Calls BetweenReductions(const Calls &moves) {
  Calls calls;
  for (const Call &move : moves) calls.insert(calls.end(), {Call{70001}, move});
  return calls;
}

JOB_TEST(Copies, EveryMoveBetweenReductions, Threads(2), Grouped(3), Processes(3), MixedGrouped(),
         Grouped(2, Streams::kShared), Processes(2, Streams::kNull),
         Threads(4, Streams::kGreenContexts)) {
  const Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  for (const size_t bytes : {size_t{0}, size_t{1001}}) {
    RunCalls(driver, comm, BetweenReductions(EveryMove(driver, bytes)));
  }
}

JOB_TEST(Copies, MovesOfSeveralPieces, Processes(2)) {
  const Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  const size_t bytes = SeveralPieces(driver);
  RunCalls(driver, comm,
           BetweenReductions({CallOf(Operation::kAlltoAll, bytes, 0, ncclUint8),
                              CallOf(Operation::kBroadcast, bytes, 1, ncclUint8)}));
}

JOB_TEST(Copies, AnyMessagesInAGroup, Threads(3), Grouped(3), Processes(3), MixedGrouped()) {
  const Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Calls calls = {MessageOf(0, 2, SeveralPieces(driver)), MessageOf(0, 2, 0)};
  const auto any_rank = [&] { return static_cast<int>(driver.Random() % driver.size()); };
  for (int i = 0; i < 40; i++) {
    const int sender = any_rank();
    const int receiver = any_rank();
    calls.push_back(MessageOf(sender, receiver, driver.Random() % 3000));
  }
  Batch batch(driver, calls);
  {
    const Group group;
    batch.IssueAll(comm);
  }
  batch.Check();
}

// The group's first receive is not that of its send.
JOB_TEST(Copies, AReceiveMayComeInALaterCallOfTheThread, Only(Needs::kGpu, Grouped(2))) {
  const Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Batch batch(driver, {MessageOf(0, 1, 100), MessageOf(0, 1, 200)});
  MUST(batch.IssueFor(driver.ranks()[0], comm, 0));
  {
    const Group group;
    MUST(batch.IssueFor(driver.ranks()[1], comm, 0));
    batch.Issue(comm, 1);
  }
  batch.Check();
}

// Of the graph that a CUDA stream is being captured into.
int CountKernelNodes(client_stream stream) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto call = [&](const char *name, auto... arguments) {
    auto *function = reinterpret_cast<int (*)(decltype(arguments)...)>(dlsym(cuda, name));
    MUST_SYSTEM(function != nullptr && function(arguments...) == 0);
  };
  int status = 0;
  void *graph = nullptr;
  size_t count = 0;
  call("cuStreamGetCaptureInfo_v3", stream, &status, nullptr, &graph, nullptr, nullptr, nullptr);
  call("cuGraphGetNodes", graph, nullptr, &count);
  std::vector<void *> nodes(count);
  call("cuGraphGetNodes", graph, nodes.data(), &count);
  int kernels = 0;
  for (void *node : nodes) {
    constexpr int kKernelNode = 0;
    int type = kKernelNode;
    call("cuGraphNodeGetType", node, &type);
    kernels += type == kKernelNode ? 1 : 0;
  }
  dlclose(cuda);
  return kernels;
}

void ExpectKernelNodes(Driver &driver, bool expected) {
  if (Client().kind != CLIENT_CUDA) return;
  driver.ForEachRank(
      [&](const Rank &rank) { EXPECT_EQ(CountKernelNodes(rank.streams[0]) > 0, expected); });
}

JOB_TEST(Copies, GraphsReplayAndHaveNoKernelsOnCuda, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(2)), Only(Needs::kGpu, Grouped(2)),
         Grouped(3, Streams::kShared)) {
  const Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Calls calls = EveryMove(driver, 1001);
  calls.push_back(MessageOf(0, 1, SeveralPieces(driver)));
  calls.push_back({70001});
  Batch batch(driver, calls);
  Graphs graphs(driver, [&] {
    for (size_t call = 0; call < batch.size(); call++) {
      batch.Issue(comm, call);
      ExpectKernelNodes(driver, batch[call].reduces());
    }
  });
  for (int late_rank = 0; late_rank < 3; late_rank++) graphs.Launch(0, late_rank);
  batch.Check();
  RunCalls(driver, comm, EveryMove(driver, 77));
}

std::string NameIn(const Call &call, int rank) {
  if (call.operation != Operation::kMessage) return NameOf(call.operation);
  return rank == call.root ? "Send" : "Recv";
}

// The last rank makes the odd call.
void ExpectMismatch(Driver &driver, const Call &usual, const Call &odd, bool replays = false) {
  SCOPED_TRACE(usual.Describe() + " against " + odd.Describe());
  driver.AllowWarnings();
  Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Batch batch(driver, {{100}, CallOf(Operation::kAllGather, 5), usual, odd});
  batch.Issue(comm, 0);
  batch.Issue(comm, 1);
  EXPECT_TRUE(driver.Drain());
  driver.Barrier();
  const auto issue = [&] {
    return driver.Together([&](const Rank &rank) {
      return batch.IssueFor(rank, comm, rank.number == driver.last_rank() ? 3 : 2);
    });
  };
  std::optional<Graphs> graphs;
  if (replays) graphs.emplace(driver, [&] { MUST(issue()); });
  const double start = Now();
  if (replays) graphs->Launch(0, -1);
  ncclResult_t error = comm.AwaitError(replays ? ncclSuccess : issue());
  // A rank that agrees with its peers may be done before others notice.
  driver.Barrier();
  if (error == ncclSuccess) error = comm.AsyncError();
  EXPECT_LT(Now() - start, kErrorLimit);
  EXPECT_ERROR(error, ncclInvalidUsage, NameIn(usual, 0) + "(" + std::to_string(usual.count),
               NameIn(odd, driver.last_rank()) + "(" + std::to_string(odd.count));
  batch.Disregard(2);
  batch.Disregard(3);
  batch.Check();
  graphs.reset();
  comm.End(ncclCommAbort);
}

JOB_TEST(Copies, SizesThatDifferAreShown, Grouped(2), Processes(2)) {
  ExpectMismatch(driver, MessageOf(0, 1, 1234), MessageOf(0, 1, 1235));
  ExpectMismatch(driver, MessageOf(0, 1, SeveralPieces(driver)),
                 MessageOf(0, 1, SeveralPieces(driver) - 1));
}

JOB_TEST(Copies, CallsWithLikeMessagesAreToldApart, Processes(2)) {
  const Call gather = CallOf(Operation::kAllGather, 100);
  ExpectMismatch(driver, gather, CallOf(Operation::kAlltoAll, 100));
  ExpectMismatch(driver, gather, CallOf(Operation::kAllGather, 100, 0, ncclInt32));
  ExpectMismatch(driver, CallOf(Operation::kBroadcast, 100, 0),
                 CallOf(Operation::kBroadcast, 100, 1));
  ExpectMismatch(driver, CallOf(Operation::kBroadcast, 100, 0, ncclUint8), MessageOf(0, 1, 100));
}

// Rank 3 sends to rank 1, which is done. Only its neighbour has a message for it.
JOB_TEST(Copies, AnotherRootIsNoticed, Only(Needs::kCpu, Threads(4)),
         Only(Needs::kGpu, Processes(4))) {
  ExpectMismatch(driver, CallOf(Operation::kGather, 100, 0), CallOf(Operation::kGather, 100, 1));
}

JOB_TEST(Copies, AKernelsCallIsNoMatch, Processes(3)) {
  ExpectMismatch(driver, CallOf(Operation::kGather, 100, 1), {77});
}

JOB_TEST(Copies, ReplaysThatDisagreeAreShown, Only(Needs::kGpu, Processes(2))) {
  const Call gather = CallOf(Operation::kAllGather, 100);
  ExpectMismatch(driver, gather, CallOf(Operation::kAlltoAll, 100), true);
  ExpectMismatch(driver, gather, {77}, true);
}

JOB_TEST(Copies, ReplaysAreListedAfterAnError, Only(Needs::kGpu, Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Batch batch(driver, {CallOf(Operation::kBroadcast, 100, 1), MessageOf(1, 0, 77)});
  Graphs graphs(driver, [&] { batch.IssueAll(comm); });
  graphs.Launch(0, -1);
  batch.Check();
  if (driver.drives(1)) {
    comm.End(ncclCommAbort);
    return;
  }
  graphs.Launch(0, -1);
  EXPECT_ERROR(comm.AwaitError(ncclSuccess), ncclRemoteError, "rank 1");
  const std::string output = driver.TakeOutput();
  const std::string replays = output.substr(output.find("rank 0 was seen to replay") + 1);
  const std::string line = replays.substr(0, replays.find('\n'));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "Recv(77 bytes) from rank 1 by copies", line);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "Broadcast(100 x float32, root 1) by copies", line);
}

// Only a call's config sends one rank by copies and the other's Recv by a kernel.
JOB_TEST(Copies, AKernelsMessageIsNoMatch, Processes(2)) {
  driver.AllowWarnings();
  Comm comm(driver);
  Batch batch(driver, {CallOf(Operation::kBroadcast, 100), MessageOf(0, 1, 400)});
  const Rank &rank = driver.ranks()[0];
  const Operands buffers = batch.OperandsOf(rank, 0);
  ncclCollConfig_t config = NCCL_COLLCONFIG_INITIALIZER;
  config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
  const double start = Now();
  const ncclResult_t result =
      rank.number == 1 ? batch.IssueFor(rank, comm, 1)
                       : ncclBroadcastConfig(buffers.send, buffers.receive, 100, ncclFloat32, 0,
                                             comm[rank], rank.streams[0], &config);
  EXPECT_ERROR(comm.AwaitError(result), ncclInvalidUsage, "Broadcast(100", "Recv(400");
  EXPECT_LT(Now() - start, kErrorLimit);
  batch.Disregard(0);
  batch.Disregard(1);
  batch.Check();
}

// Rank 0 waits for rank 1, which is in another call, for longer than the watch needs to judge.
JOB_TEST(Copies, ALateRankIsNoMismatch, Processes(3)) {
  const Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Batch batch(driver, {{100}, MessageOf(2, 1, 100), CallOf(Operation::kGather, 100, 0), {77}});
  for (size_t call = 0; call < batch.size(); call++) {
    if (call == 1 && driver.drives(2)) SleepMicroseconds(800000);
    batch.Issue(comm, call);
  }
  batch.Check();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

// Rank 2 sends to rank 0 and goes. Ranks 0 and 1 go on, until one of them needs it.
void LoseRankTwo(Driver &driver, const Call &hopeless, const std::function<void(Comm &)> &go) {
  driver.AllowWarnings();
  Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Batch batch(driver, {MessageOf(2, 0, 100), MessageOf(0, 1, 100), hopeless});
  batch.Issue(comm, 0);
  EXPECT_TRUE(driver.Drain());
  if (driver.drives(2)) go(comm);
  driver.Barrier();
  // Longer than the library takes to look at the waits.
  if (driver.drives(1)) SleepMicroseconds(300000);
  if (!driver.drives(2)) {
    batch.Issue(comm, 1);
    EXPECT_TRUE(driver.Drain());
    EXPECT_EQ(comm.AsyncError(), ncclSuccess);
  }
  driver.Barrier();
  if (driver.drives(0))
    EXPECT_ERROR(comm.AwaitError(batch.TryIssue(comm, 2)), ncclRemoteError, "rank 2");
  batch.Disregard(2);
  batch.Check();
}

JOB_TEST(Copies, ARankThatLeftFailsOnlyItsOwnMessages, Threads(3)) {
  LoseRankTwo(driver, MessageOf(0, 2, 100), [](Comm &comm) { comm.End(ncclCommDestroy); });
}

JOB_TEST(Copies, ADeadRankFailsOnlyItsOwnMessages, Processes(3)) {
  LoseRankTwo(driver, MessageOf(2, 0, SeveralPieces(driver)), [&](Comm &) { driver.Die(); });
}

JOB_TEST(Copies, AbortEndsTheWaitsForAStoppedPeer, Processes(2)) {
  driver.AllowWarnings();
  Comm comm(driver, kDefaultPath, WithoutComputeUnits());
  Batch batch(driver, {MessageOf(1, 0, SeveralPieces(driver))});
  const auto abort = [handle = comm.first()] {
    const Deadline deadline(SOURCE("abort"), kAbortLimit);
    MUST(ncclCommAbort(handle));
  };
  if (driver.drives(0)) {
    // On the CPU the call blocks, and gives no sign of having begun.
    std::thread caller([&] {
      if (driver.on_gpu()) return;
      EXPECT_EQ(batch.TryIssue(comm, 0), ncclInvalidUsage);
    });
    if (driver.on_gpu()) batch.Issue(comm, 0);
    SleepMicroseconds(driver.on_gpu() ? 0 : 250000);
    driver.Stop(1, [&] {
      abort();
      caller.join();
      EXPECT_TRUE(driver.Drain());
    });
    comm.End([](ncclComm_t) { return ncclSuccess; });
  }
  batch.Disregard(0);
  batch.Check();
}

void SurviveADeath(Driver &driver, const Settings &settings, const Call &repeated) {
  driver.AllowWarnings();
  Comm comm(driver, kDefaultPath, settings);
  Batch batch(driver, {repeated});
  if (driver.drives(2)) driver.BeKilledIn(3000);
  ncclResult_t result = ncclSuccess;
  while (result == ncclSuccess) result = comm.AwaitError(batch.TryIssue(comm, 0));
  EXPECT_ERROR(result, ncclRemoteError, "rank 2");
  EXPECT_LT(driver.SecondsSinceDeath(), kErrorLimit);
  batch.Disregard(0);
  batch.Check();
  int dead = 2;
  ncclComm_t handle = nullptr;
  MUST(ncclCommShrink(comm.first(), &dead, 1, &handle, nullptr, NCCL_SHRINK_ABORT));
  {
    const Deadline deadline(SOURCE("abort"), kAbortLimit);
    comm.End(ncclCommAbort);
  }
  const std::vector<int> members = {0, 1};
  Call call = CallOf(Operation::kAllGather, 1001);
  call.members = &members;
  RunCalls(driver, Comm(driver, std::vector{handle}), {call});
}

JOB_TEST(Copies, SurvivorsOfADeathInMidCallGoOn, Processes(3)) {
  SurviveADeath(driver, WithoutComputeUnits(),
                CallOf(Operation::kAlltoAll, SeveralPieces(driver), 0, ncclUint8));
}

JOB_TEST(Engines, SurvivorsOfADeathInMidCallGoOn, Processes(3)) {
  SurviveADeath(driver, ThroughQueues(WithoutComputeUnits()), {1000003});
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
