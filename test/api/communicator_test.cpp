// Communicators made from others, revoking, and non-blocking mode.
#include <algorithm>
#include <numeric>
#include <set>
#include <thread>

#include "support/job_test.h"
#include "support/resources.h"

namespace {

using Handles = std::vector<ncclComm_t>;
// Ranks of the job, in the order that they have in some communicator.
using Members = std::vector<int>;
using Circles = std::vector<Members>;
using Maker = std::function<ncclResult_t(const Rank &rank, ncclComm_t *handle)>;

Members FirstRanks(int count) {
  Members members(count);
  std::iota(members.begin(), members.end(), 0);
  return members;
}

int PlaceAmong(const Members &members, int rank) {
  const auto found = std::find(members.begin(), members.end(), rank);
  return found == members.end() ? -1 : static_cast<int>(found - members.begin());
}

Members CircleOf(const Circles &circles, const Rank &rank) {
  for (const Members &members : circles) {
    if (PlaceAmong(members, rank.number) >= 0) return members;
  }
  return {};
}

// Each rank adds a bit of its own, so a sum shows who took part. Construction, Check and
// destruction are collective.
class Census {
 public:
  explicit Census(Driver &driver) : driver_(driver), buffers_(driver.ranks().size()) {
    driver.Barrier();
    driver.ForEachRank([&](const Rank &rank) {
      MUST(Client().allocate(CLIENT_MEMORY_PLAIN, 2 * kBytes, nullptr, &buffers_[rank.local]));
      for (size_t i = 0; i < kCount; i++) host()[i] = (i + 1) << static_cast<size_t>(rank.number);
      Copy(rank, input(rank), host());
      Copy(rank, input(rank) + kCount, host());
    });
    driver.Barrier();
  }
  ~Census() {
    driver_.Barrier();
    driver_.ForEachRank(
        [&](const Rank &rank) { MUST(Client().release(&buffers_[rank.local], nullptr)); });
    driver_.Barrier();
  }
  Census(const Census &) = delete;
  Census &operator=(const Census &) = delete;

  ncclResult_t IssueFor(const Rank &rank, ncclComm_t handle, size_t lane = 0) const {
    if (handle == nullptr) return ncclSuccess;
    return ncclAllReduce(input(rank), input(rank) + kCount, kCount, ncclUint64, ncclSum, handle,
                         rank.streams.at(lane));
  }
  ncclResult_t Issue(const Comm &comm) const {
    return driver_.Together([&](const Rank &rank) { return IssueFor(rank, comm[rank]); });
  }
  void Check(const Circles &circles) const {
    if (!driver_.Drain()) Abandon(SOURCE("Census"), "the streams are stuck");
    driver_.Barrier();
    driver_.ForEachRank([&](const Rank &rank) {
      uint64_t bits = uint64_t{1} << static_cast<size_t>(rank.number);
      for (const size_t member : CircleOf(circles, rank)) bits |= uint64_t{1} << member;
      Copy(rank, host(), input(rank) + kCount);
      size_t right = 0;
      while (right < kCount && host()[right] == (right + 1) * bits) right++;
      EXPECT_EQ(right, kCount) << "rank " << rank.number << " starts with " << host()[0];
    });
    driver_.Barrier();
  }

 private:
  static constexpr size_t kCount = 30011;
  static constexpr size_t kBytes = kCount * sizeof(uint64_t);

  uint64_t *host() const { return reinterpret_cast<uint64_t *>(driver_.window()); }
  uint64_t *input(const Rank &rank) const {
    return static_cast<uint64_t *>(buffers_[rank.local].data);
  }
  static void Copy(const Rank &rank, void *to, const void *from) {
    MUST(Client().copy(to, from, kBytes, rank.streams[0]));
    MUST(Client().stream_synchronize(rank.streams[0]));
  }

  Driver &driver_;
  std::vector<client_buffer> buffers_;
};

int Ask(ncclResult_t (*query)(ncclComm_t, int *), ncclComm_t handle) {
  int answer = -1;
  MUST(query(handle, &answer));
  return answer;
}

// Collective. Ranks outside the circles must have no communicator.
void ExpectCircles(Driver &driver, const Comm &comm, const Circles &circles) {
  for (const Rank &rank : driver.ranks()) {
    const Members members = CircleOf(circles, rank);
    EXPECT_EQ(comm[rank] == nullptr, members.empty()) << "rank " << rank.number;
    if (comm[rank] == nullptr) continue;
    EXPECT_EQ(Ask(ncclCommCount, comm[rank]), members.size());
    EXPECT_EQ(Ask(ncclCommUserRank, comm[rank]), PlaceAmong(members, rank.number));
    EXPECT_EQ(Ask(ncclCommCuDevice, comm[rank]), rank.device);
  }
  const Census census(driver);
  MUST(census.Issue(comm));
  census.Check(circles);
  MUST(comm.AsyncError());
}

void ExpectWhole(Driver &driver, const Comm &comm) {
  ExpectCircles(driver, comm, {FirstRanks(driver.size())});
}

Handles Make(Driver &driver, const Maker &make, ncclResult_t expected = ncclSuccess) {
  Handles handles(driver.ranks().size());
  const ncclResult_t result =
      driver.Together([&](const Rank &rank) { return make(rank, &handles[rank.local]); });
  if (expected == ncclSuccess) MUST(result);
  EXPECT_ERROR(result, expected);
  return handles;
}

void ExpectNothingMade(Driver &driver, const Maker &make, ncclResult_t expected) {
  EXPECT_EQ(Make(driver, make, expected), Handles(driver.ranks().size()));
}

Maker Splitting(const Comm &parent, const Circles &circles, ncclConfig_t *config = nullptr) {
  return [&parent, circles, config](const Rank &rank, ncclComm_t *handle) {
    if (parent[rank] == nullptr) return ncclSuccess;
    const Members members = CircleOf(circles, rank);
    return ncclCommSplit(parent[rank], members.empty() ? NCCL_SPLIT_NOCOLOR : members[0],
                         PlaceAmong(members, rank.number) - 1, handle, config);
  };
}

// For a parent whose ranks are the job's.
Maker Shrinking(const Comm &parent, Members excluded, int flags = NCCL_SHRINK_DEFAULT) {
  return [&parent, excluded, flags](const Rank &rank, ncclComm_t *handle) mutable {
    if (PlaceAmong(excluded, rank.number) >= 0) return ncclSuccess;
    return ncclCommShrink(parent[rank], excluded.data(), static_cast<int>(excluded.size()), handle,
                          nullptr, flags);
  };
}

ncclConfig_t NonBlocking() {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  return config;
}

// Joins a communicator of the job's first `count` ranks.
Maker Joining(Driver &driver, int count, ncclConfig_t config = NCCL_CONFIG_INITIALIZER) {
  return [id = driver.NewId(), count, config](const Rank &rank, ncclComm_t *handle) mutable {
    if (rank.number >= count) return ncclSuccess;
    return ncclCommInitRankConfig(handle, count, id, rank.number, &config);
  };
}

// Collective.
ncclUniqueId IdFrom(Driver &driver, int maker,
                    const std::function<ncclResult_t(const Rank &, ncclUniqueId *)> &make) {
  driver.Barrier();
  for (const Rank &rank : driver.ranks()) {
    if (rank.number == maker) MUST(make(rank, &Board::Get().id));
  }
  driver.Barrier();
  return Board::Get().id;
}

ncclResult_t Settle(const Comm &comm) {
  ncclResult_t state = comm.AsyncError();
  for (; state == ncclInProgress; state = comm.AsyncError()) SleepMicroseconds(200);
  return state;
}

// Collective. The driver of the last rank starts only when the others have seen their work pending.
void StartBeforeTheLastRank(Driver &driver, const std::function<void()> &start,
                            const std::function<void()> &while_pending) {
  const bool is_late = driver.drives(driver.last_rank());
  if (!is_late) {
    start();
    while_pending();
  }
  driver.Barrier();
  if (is_late) start();
}

JOB_TEST(Scalable, EndsTheIdsThatItDoesNotNeed, Threads(3), Processes(3)) {
  ExpectNoLeaks(driver, 2, [&] {
    std::array<ncclUniqueId, 3> ids{};
    for (int maker = 0; maker < 3; maker++) {
      ids.at(maker) = IdFrom(driver, 2 - maker,
                             [](const Rank &, ncclUniqueId *id) { return ncclGetUniqueId(id); });
    }
    const Maker init = [&](const Rank &rank, ncclComm_t *handle) {
      return ncclCommInitRankScalable(handle, 3, rank.number, 3, ids.data(), nullptr);
    };
    ExpectWhole(driver, Comm(driver, Make(driver, init)));
  });
}

JOB_TEST(Split, ByColorAndKey, Threads(4), Grouped(4), Processes(4), MixedGrouped(),
         Threads(4, Streams::kGreenContexts), Grouped(4, Streams::kGreenContexts)) {
  const Comm parent(driver);
  for (const Circles &circles :
       {Circles{{3, 1, 0, 2}}, Circles{{2, 0}, {1, 3}}, Circles{{3, 1}, {2}}, Circles{}}) {
    ExpectCircles(driver, Comm(driver, Make(driver, Splitting(parent, circles))), circles);
  }
  ExpectWhole(driver, parent);
}

JOB_TEST(Split, EqualKeysKeepTheParentsOrder, Threads(4)) {
  const Comm parent(driver);
  const Maker split = [&](const Rank &rank, ncclComm_t *handle) {
    return ncclCommSplit(parent[rank], INT_MAX, rank.number % 2 == 0 ? INT_MAX : INT_MIN, handle,
                         nullptr);
  };
  ExpectCircles(driver, Comm(driver, Make(driver, split)), {{1, 3, 0, 2}});
}

JOB_TEST(Split, ChildrenOutliveTheirParentsAndHaveChildren, MixedThreads()) {
  Comm parent(driver);
  Comm child(driver, Make(driver, Splitting(parent, {{3, 2, 1}, {0}})));
  parent.End(ncclCommDestroy);
  const Comm grandchild(driver, Make(driver, Splitting(child, {{1, 3}, {2}, {0}})));
  child.End(ncclCommDestroy);
  ExpectCircles(driver, grandchild, {{1, 3}, {2}, {0}});
}

JOB_TEST(Split, SeveralInOneGroup, MixedGrouped(), Threads(4)) {
  const Comm parent(driver);
  const std::array<Circles, 3> plans = {Circles{{0, 1}, {2, 3}}, Circles{{0, 2}, {1, 3}},
                                        Circles{{0, 1}, {2, 3}}};
  std::vector<Handles> children(plans.size(), Handles(driver.ranks().size()));
  {
    const Group group;
    for (size_t i = 0; i < plans.size(); i++) {
      for (const Rank &rank : driver.ranks()) {
        MUST(Splitting(parent, plans.at(i))(rank, &children[i][rank.local]));
        EXPECT_NE(children[i][rank.local], nullptr);
      }
    }
  }
  for (size_t i = 0; i < plans.size(); i++)
    ExpectCircles(driver, Comm(driver, children[i]), plans.at(i));
}

// On the CPU a call occupies its thread, and rank 0's cannot end before the split has.
JOB_TEST(Split, WhileTheParentsCallIsRunning, Threads(2), Processes(2)) {
  const Comm parent(driver);
  const Census census(driver);
  std::thread caller;
  if (driver.on_gpu()) {
    if (driver.drives(1)) SleepMicroseconds(20000);
    MUST(census.Issue(parent));
  } else if (driver.drives(0)) {
    caller = std::thread([&] { MUST(census.IssueFor(driver.ranks()[0], parent.first())); });
  }
  const Comm child(driver, Make(driver, Splitting(parent, {{1, 0}})));
  if (!driver.on_gpu() && driver.drives(1)) MUST(census.Issue(parent));
  if (caller.joinable()) caller.join();
  census.Check({{0, 1}});
  ExpectCircles(driver, child, {{1, 0}});
}

JOB_TEST(Split, OfASuspendedParent, Processes(2)) {
  const Comm parent(driver);
  MUST(ncclCommSuspend(parent.first(), NCCL_SUSPEND_MEM));
  ExpectWhole(driver, Comm(driver, Make(driver, Splitting(parent, {{0, 1}}))));
}

// Ranks must agree on the policy, which shows whether rank 0 has its parent's.
JOB_TEST(Split, InheritsTheConfigUnlessItGetsOne, Threads(2)) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.CTAPolicy = NCCL_CTA_POLICY_ZERO;
  const Comm parent(driver, Make(driver, Joining(driver, 2, config)));
  ncclConfig_t *own = driver.drives(1) ? &config : nullptr;
  ExpectWhole(driver, Comm(driver, Make(driver, Splitting(parent, {{0, 1}}, own))));
  driver.AllowWarnings();
  config.CTAPolicy = NCCL_CONFIG_UNDEF_INT;
  ExpectNothingMade(driver, Splitting(parent, {{0, 1}}, own), ncclInvalidUsage);
}

JOB_TEST(Split, OneRanksBadArgumentFailsAllAndHarmsNothing, Threads(3), Processes(3)) {
  driver.AllowWarnings();
  const Comm parent(driver);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = driver.drives(1) ? 0 : 1;
  ExpectNothingMade(driver, Splitting(parent, {{0, 1}, {2}}, &config),
                    driver.drives(1) ? ncclInvalidArgument : ncclRemoteError);
  ExpectWhole(driver, Comm(driver, Make(driver, Splitting(parent, {{0, 1, 2}}))));
}

JOB_TEST(Split, FailsIfARankHasLeft, Threads(3), Processes(3)) {
  driver.AllowWarnings();
  Comm parent(driver);
  if (driver.drives(2)) {
    SleepMicroseconds(20000);
    parent.End(ncclCommDestroy);
    return;
  }
  ncclComm_t child = nullptr;
  EXPECT_ERROR(ncclCommSplit(parent.first(), 0, 0, &child, nullptr), ncclRemoteError, "rank 2");
  EXPECT_EQ(child, nullptr);
}

JOB_TEST(Split, LeaksNothing, MixedThreads()) {
  const Comm parent(driver);
  ExpectNoLeaks(driver, driver.Effort(20, 20, 3), [&] {
    const Comm split(driver, Make(driver, Splitting(parent, {{0, 2}, {3}})));
    const Comm shrunk(driver, Make(driver, Shrinking(parent, {0})));
  });
}

JOB_TEST(Split, ChildrenWorkAtOnceFromSeveralThreads, Threads(2), Processes(2)) {
  const Comm parent(driver);
  const Rank &rank = driver.ranks()[0];
  const std::array<Comm, kLanes> children = {
      Comm(driver, Make(driver, Splitting(parent, {{0, 1}}))),
      Comm(driver, Make(driver, Splitting(parent, {{1, 0}})))};
  const std::array<Census, kLanes> censuses = {Census(driver), Census(driver)};
  Handles grandchildren(kLanes);
  const auto on_every_lane = [&](const std::function<void(size_t)> &work) {
    std::thread other([&] {
      MUST(Client().device_select(rank.device));
      work(1);
    });
    work(0);
    other.join();
    driver.Barrier();
  };
  on_every_lane([&](size_t lane) {
    MUST(ncclCommSplit(children.at(lane).first(), 0, 0, &grandchildren[lane], nullptr));
  });
  on_every_lane([&](size_t lane) {
    for (int i = 0; i < 10; i++) MUST(censuses.at(lane).IssueFor(rank, grandchildren[lane], lane));
  });
  for (const Census &census : censuses) census.Check({{0, 1}});
  on_every_lane([&](size_t lane) { MUST(ncclCommDestroy(grandchildren[lane])); });
}

JOB_TEST(Shrink, LeavesOutRanksThatDoNotCall, Grouped(4), Processes(4), MixedThreads()) {
  const Comm parent(driver);
  const std::vector<std::pair<Members, Members>> plans = {
      {{0}, {1, 2, 3}}, {{3, 1, 3}, {0, 2}}, {{0}, {1, 2, 3}}, {{0, 1, 3}, {2}}};
  // The ranks do not wait for each other in between, and each misses other shrinks.
  std::vector<Handles> children;
  children.reserve(plans.size());
  for (const auto &plan : plans) children.push_back(Make(driver, Shrinking(parent, plan.first)));
  for (size_t i = 0; i < plans.size(); i++)
    ExpectCircles(driver, Comm(driver, children[i]), {plans[i].second});
  ExpectWhole(driver, Comm(driver, Make(driver, Splitting(parent, {{0, 1, 2, 3}}))));
  ExpectWhole(driver, parent);
}

// Collective. All ranks but the last make a call, which `stop` must end.
void StopAStuckCall(Driver &driver, const Comm &comm, const std::function<void()> &stop) {
  driver.AllowWarnings();
  const Census census(driver);
  std::thread caller;
  if (!driver.drives(driver.last_rank())) {
    if (driver.on_gpu()) {
      MUST(census.Issue(comm));
    } else {
      caller = std::thread(
          [&] { EXPECT_NE(census.IssueFor(driver.ranks()[0], comm.first()), ncclSuccess); });
    }
    SleepMicroseconds(20000);
  }
  driver.Barrier();
  stop();
  EXPECT_TRUE(driver.Drain());
  if (caller.joinable()) caller.join();
}

JOB_TEST(Shrink, WithAbortEndsTheParentsCalls, Threads(3), Processes(3)) {
  const Comm parent(driver);
  Handles survivors;
  StopAStuckCall(driver, parent,
                 [&] { survivors = Make(driver, Shrinking(parent, {2}, NCCL_SHRINK_ABORT)); });
  ExpectCircles(driver, Comm(driver, survivors), {{0, 1}});
  if (driver.drives(2)) return;
  EXPECT_EQ(parent.AsyncError(), ncclSuccess);
  EXPECT_EQ(ncclCommFinalize(parent.first()), ncclSuccess);
}

JOB_TEST(Revoke, EndsCallsAndLeavesChildrenPossible, Threads(3), Processes(3)) {
  const Comm parent(driver);
  StopAStuckCall(driver, parent,
                 [&] { MUST(ncclCommRevoke(parent.first(), NCCL_REVOKE_DEFAULT)); });
  EXPECT_EQ(parent.AsyncError(), ncclSuccess);
  EXPECT_ERROR(Census(driver).Issue(parent), ncclInvalidUsage, "revoked");
  EXPECT_ERROR(ncclCommRevoke(parent.first(), NCCL_REVOKE_DEFAULT), ncclInvalidArgument);
  EXPECT_ERROR(ncclCommFinalize(parent.first()), ncclInvalidArgument);
  ExpectWhole(driver, Comm(driver, Make(driver, Splitting(parent, {{0, 1, 2}}))));
  ExpectCircles(driver, Comm(driver, Make(driver, Shrinking(parent, {1}))), {{0, 2}});
}

JOB_TEST(Revoke, FailsTheCallsThatNeedTheRank, Processes(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  const Census census(driver);
  if (driver.drives(1)) {
    MUST(ncclCommRevoke(comm.first(), NCCL_REVOKE_DEFAULT));
  } else {
    EXPECT_ERROR(comm.AwaitError(census.Issue(comm)), ncclRemoteError, "rank 1 has revoked");
  }
}

// Collective. Ranks without a parent are the newcomers.
Maker Growing(Driver &driver, const Comm &parent, int host, bool host_passes_id,
              ncclConfig_t *config = nullptr) {
  const ncclUniqueId id = IdFrom(driver, host, [&](const Rank &rank, ncclUniqueId *made) {
    return ncclCommGetUniqueId(parent[rank], made);
  });
  return [=, &driver, &parent](const Rank &rank, ncclComm_t *handle) {
    const bool is_new = parent[rank] == nullptr;
    const bool passes_id = is_new || (rank.number == host && host_passes_id);
    return ncclCommGrow(parent[rank], driver.size(), passes_id ? &id : nullptr,
                        is_new ? rank.number : -1, handle, config);
  };
}

JOB_TEST(Grow, AddsRanks, Grouped(4), Processes(4), MixedThreads()) {
  for (const int members : {1, 3}) {
    const Comm parent(driver, Make(driver, Joining(driver, members)));
    for (const bool passes_id : {false, true})
      ExpectWhole(driver,
                  Comm(driver, Make(driver, Growing(driver, parent, members / 2, passes_id))));
    ExpectCircles(driver, parent, {FirstRanks(members)});
  }
}

JOB_TEST(Grow, MisuseFailsAllRanks, Processes(2)) {
  driver.AllowWarnings();
  const Comm parent(driver);
  ncclComm_t child = nullptr;
  const auto grow = [&] { return ncclCommGrow(parent.first(), 3, nullptr, -1, &child, nullptr); };
  EXPECT_ERROR(grow(), ncclInvalidUsage, "no rank has called");
  EXPECT_ERROR(driver.drives(0) ? grow() : ncclCommSplit(parent.first(), 0, 0, &child, nullptr),
               ncclInvalidUsage, "ncclCommGrow", "ncclCommSplit");
  EXPECT_EQ(child, nullptr);
  ExpectWhole(driver, parent);
}

JOB_TEST(Grow, UnusedIdsLeakNothing, Threads(1)) {
  ExpectNoLeaks(driver, 2, [&] {
    const Comm comm(driver);
    ncclUniqueId id;
    for (int i = 0; i < 2; i++) MUST(ncclCommGetUniqueId(comm.first(), &id));
  });
}

JOB_TEST(NonBlocking, InitDoesNotWaitAndRefusesCallsMeanwhile, Threads(2), Processes(2),
         MixedGrouped()) {
  driver.AllowWarnings();
  const Census census(driver);
  const Maker join = Joining(driver, driver.size(), NonBlocking());
  Handles handles;
  StartBeforeTheLastRank(
      driver, [&] { handles = Make(driver, join, ncclInProgress); },
      [&] {
        ncclResult_t state = ncclSuccess;
        MUST(ncclCommGetAsyncError(handles[0], &state));
        EXPECT_EQ(state, ncclInProgress);
        int count = 0;
        ncclComm_t child = nullptr;
        EXPECT_REFUSAL(ncclCommCount(handles[0], &count), ncclInvalidArgument);
        EXPECT_REFUSAL(census.IssueFor(driver.ranks()[0], handles[0]), ncclInvalidArgument);
        EXPECT_REFUSAL(ncclCommSplit(handles[0], 0, 0, &child, nullptr), ncclInvalidArgument);
        EXPECT_REFUSAL(ncclCommFinalize(handles[0]), ncclInvalidArgument);
        EXPECT_REFUSAL(ncclCommDestroy(handles[0]), ncclInvalidArgument);
      });
  const Comm comm(driver, handles);
  MUST(Settle(comm));
  ExpectWhole(driver, comm);
}

JOB_TEST(NonBlocking, TheVariableWinsOverTheConfig, Threads(2)) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  for (const int blocking : {0, 1}) {
    const ScopedSettings scope(driver, {{"NCCL_COMM_BLOCKING", std::to_string(blocking)}});
    config.blocking = 1 - blocking;
    const Comm comm(driver, Make(driver, Joining(driver, 2, config),
                                 blocking == 0 ? ncclInProgress : ncclSuccess));
    MUST(Settle(comm));
  }
}

JOB_TEST(NonBlocking, InitAllStillWaits, Grouped(1)) {
  const ScopedSettings scope(driver, {{"NCCL_COMM_BLOCKING", "0"}});
  Handles handles(1);
  MUST(ncclCommInitAll(handles.data(), 1, nullptr));
  ExpectWhole(driver, Comm(driver, handles));
}

JOB_TEST(NonBlocking, AFailedInitShowsWhenPolled, Processes(2)) {
  driver.AllowWarnings();
  const ScopedSettings scope(driver, {{"NCCL_PROTO", driver.drives(0) ? "LL" : "LL128"}});
  const Comm comm(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
  EXPECT_ERROR(Settle(comm), ncclInvalidUsage, "NCCL_PROTO");
  EXPECT_ERROR(Census(driver).Issue(comm), ncclInvalidUsage, "init has failed");
}

// The root outlasts the test, for the rank that may yet come, so the processes are not reused.
JOB_TEST(NonBlocking, AbortStopsAnInitAndThePeersLearnOfIt, WithEnvironment("", Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver, Make(driver, Joining(driver, 3, NonBlocking()), ncclInProgress));
  driver.Barrier();
  if (driver.drives(0)) {
    comm.End(ncclCommAbort);
    EXPECT_STREQ(ncclGetLastError(nullptr), "init was stopped by ncclCommAbort");
  } else {
    EXPECT_ERROR(Settle(comm), ncclRemoteError, "rank 0");
  }
}

JOB_TEST(NonBlocking, SplitAndShrinkShowOnTheParent, Threads(3), Processes(3)) {
  driver.AllowWarnings();
  const Comm parent(driver, Make(driver, Joining(driver, 3, NonBlocking()), ncclInProgress));
  MUST(Settle(parent));
  const Census census(driver);
  Handles handles;
  StartBeforeTheLastRank(
      driver, [&] { handles = Make(driver, Splitting(parent, {{2, 0}}), ncclInProgress); },
      [&] {
        EXPECT_EQ(parent.AsyncError(), ncclInProgress);
        EXPECT_EQ(handles[0] != nullptr, driver.drives(0));
        EXPECT_EQ(census.Issue(parent), ncclInvalidArgument);
      });
  MUST(Settle(parent));
  const Comm split(driver, handles);
  ExpectCircles(driver, split, {{2, 0}});
  EXPECT_EQ(ncclCommFinalize(split.first()), driver.drives(1) ? ncclSuccess : ncclInProgress);
  MUST(Settle(split));

  const Comm shrunk(driver, Make(driver, Shrinking(parent, {0}, NCCL_SHRINK_ABORT),
                                 driver.drives(0) ? ncclSuccess : ncclInProgress));
  MUST(Settle(parent));
  ExpectCircles(driver, shrunk, {{1, 2}});
}

JOB_TEST(NonBlocking, RevokeAndAbortStopASplit, WithEnvironment("", Processes(2))) {
  driver.AllowWarnings();
  for (const bool revokes : {true, false}) {
    Comm parent(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
    MUST(Settle(parent));
    const Comm child(driver, driver.drives(0)
                                 ? Make(driver, Splitting(parent, {{0, 1}}), ncclInProgress)
                                 : Handles(1));
    if (driver.drives(1)) continue;
    if (revokes) {
      EXPECT_EQ(ncclCommRevoke(parent.first(), NCCL_REVOKE_DEFAULT), ncclInProgress);
      EXPECT_EQ(Settle(parent), ncclSuccess);
    } else {
      parent.End(ncclCommAbort);
    }
    EXPECT_ERROR(Settle(child), ncclInvalidUsage, "parent");
  }
}

JOB_TEST(NonBlocking, GrowShowsOnTheNewCommunicator, Processes(3)) {
  const Comm parent(driver, Make(driver, Joining(driver, 2)));
  ncclConfig_t config = NonBlocking();
  const Maker grow = Growing(driver, parent, 0, true, &config);
  Handles handles;
  StartBeforeTheLastRank(
      driver, [&] { handles = Make(driver, grow, ncclInProgress); },
      [&] { EXPECT_EQ(parent.AsyncError(), ncclSuccess); });
  const Comm grown(driver, handles);
  MUST(Settle(grown));
  ExpectWhole(driver, grown);
}

JOB_TEST(NonBlocking, FinalizeLastsAsLongAsTheCalls, Only(Needs::kGpu, Processes(2))) {
  const Comm comm(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
  MUST(Settle(comm));
  const Census census(driver);
  MUST(census.Issue(comm));
  census.Check({{0, 1}});
  StartBeforeTheLastRank(
      driver,
      [&] {
        MUST(census.Issue(comm));
        EXPECT_EQ(ncclCommFinalize(comm.first()), ncclInProgress);
      },
      [&] {
        SleepMicroseconds(10000);
        EXPECT_EQ(comm.AsyncError(), ncclInProgress);
      });
  MUST(Settle(comm));
  census.Check({{0, 1}});
}

JOB_TEST(NonBlocking, LeaksNothing, Threads(2)) {
  ExpectNoLeaks(driver, 3, [&] {
    const Comm parent(driver, Make(driver, Joining(driver, 2, NonBlocking()), ncclInProgress));
    MUST(Settle(parent));
    const Comm child(driver, Make(driver, Splitting(parent, {{1, 0}}), ncclInProgress));
    MUST(Settle(parent));
    EXPECT_EQ(ncclCommFinalize(child.first()), ncclInProgress);
    MUST(Settle(child));
  });
}

JOB_TEST(NonBlocking, CannotShareAGroupWithBlocking, Threads(1)) {
  driver.AllowWarnings();
  ncclConfig_t config = NonBlocking();
  Handles handles(2);
  MUST(ncclGroupStart());
  MUST(ncclCommInitRankConfig(&handles.front(), 1, {}, 0, &config));
  EXPECT_REFUSAL(ncclCommInitRank(&handles.back(), 1, {}, 0), ncclInvalidArgument);
  EXPECT_ERROR(ncclGroupEnd(), ncclInvalidArgument, "non-blocking");
  EXPECT_EQ(handles, Handles(2));
}

ncclCommProperties_t PropertiesOf(ncclComm_t handle) {
  ncclCommProperties_t properties = NCCL_COMM_PROPERTIES_INITIALIZER;
  properties.deviceApiSupport = properties.multimemSupport = true;
  MUST(ncclCommQueryProperties(handle, &properties));
  return properties;
}

JOB_TEST(Properties, DescribeTheCommunicator, Grouped(2)) {
  std::set<uint64_t> hashes;
  for (const bool has_gin : {true, false}) {
    const Comm comm(driver, kDefaultPath, {{"NCCL_GIN_TYPE", has_gin ? "-1" : "0"}});
    for (const Rank &rank : driver.ranks()) {
      const ncclCommProperties_t properties = PropertiesOf(comm[rank]);
      EXPECT_EQ(properties.rank, rank.number);
      EXPECT_EQ(properties.nRanks, 2);
      EXPECT_EQ(properties.cudaDev, rank.device);
      EXPECT_FALSE(properties.deviceApiSupport || properties.multimemSupport);
      EXPECT_EQ(properties.hostRmaSupport, has_gin);
      EXPECT_EQ(properties.commHash, PropertiesOf(comm.first()).commHash);
      hashes.insert(properties.commHash);
    }
  }
  EXPECT_EQ(hashes.size(), 2);
}

JOB_TEST(Properties, StayWithinTheSizeOfOlderAndNewerPrograms, Threads(1)) {
  const Comm comm(driver);
  for (const size_t size : {size_t{40}, size_t{56}, sizeof(ncclCommProperties_t) + 8}) {
    struct {
      ncclCommProperties_t properties;
      std::array<unsigned char, 16> beyond;
    } block{};
    auto *bytes = reinterpret_cast<unsigned char *>(&block);
    std::fill_n(bytes, sizeof block, 1);
    block.properties.size = size;
    block.properties.magic = NCCL_API_MAGIC;
    MUST(ncclCommQueryProperties(comm.first(), &block.properties));
    EXPECT_EQ(block.properties.size, size);
    EXPECT_EQ(block.properties.nRanks, 1);
    EXPECT_EQ(std::count(bytes + size, bytes + sizeof block, 1), sizeof block - size);
  }
}

JOB_TEST(Arguments, OfCallsOnCommunicators, Grouped(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  ncclComm_t parent = comm.first();
  ncclComm_t child = nullptr;
  ncclUniqueId id{};
  ncclCommProperties_t properties{};
  for (const int count : {0, 3})
    EXPECT_REFUSAL(ncclCommInitRankScalable(&child, 2, 0, count, &id, nullptr),
                   ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommInitRankScalable(&child, 2, 0, 1, nullptr, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommSplit(nullptr, 0, 0, &child, nullptr), ncclInvalidArgument);
  for (int rank : {-1, 0, 2}) {
    EXPECT_REFUSAL(ncclCommShrink(parent, &rank, 1, &child, nullptr, NCCL_SHRINK_ABORT),
                   ncclInvalidArgument);
  }
  int other = 1;
  EXPECT_REFUSAL(ncclCommShrink(parent, nullptr, 1, &child, nullptr, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommShrink(parent, &other, 0, &child, nullptr, 0), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommShrink(parent, &other, 1, &child, nullptr, 2), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommShrink(parent, &other, 1, nullptr, nullptr, NCCL_SHRINK_ABORT),
                 ncclInvalidArgument);
  for (const Rank &rank : driver.ranks()) {
    EXPECT_REFUSAL(ncclCommSplit(comm[rank], 0, 0, nullptr, nullptr), ncclInvalidArgument);
    EXPECT_REFUSAL(ncclCommGrow(comm[rank], 2, nullptr, -1, &child, nullptr), ncclInvalidArgument);
    EXPECT_REFUSAL(ncclCommGrow(comm[rank], 3, nullptr, 0, &child, nullptr), ncclInvalidArgument);
  }
  EXPECT_REFUSAL(ncclCommGrow(nullptr, 3, nullptr, 2, &child, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommGetUniqueId(parent, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommRevoke(parent, 1), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommQueryProperties(parent, nullptr), ncclInvalidArgument);
  EXPECT_REFUSAL(ncclCommQueryProperties(parent, &properties), ncclInvalidUsage);
  EXPECT_EQ(ncclCommRevoke(nullptr, 0), ncclSuccess);
  EXPECT_EQ(child, nullptr);
  ExpectWhole(driver, comm);
  ExpectWhole(driver, Comm(driver, Make(driver, Splitting(comm, {{0, 1}}))));
}

JOB_TEST(DeadPeer, FailsASplitAndCanBeShrunkAway, WithEnvironment("", Processes(3))) {
  driver.AllowWarnings();
  const Comm parent(driver);
  if (driver.drives(0)) {
    MUST(ncclCommRevoke(parent.first(), NCCL_REVOKE_DEFAULT));
    driver.Die();
  }
  ncclComm_t child = nullptr;
  EXPECT_ERROR(ncclCommSplit(parent.first(), 0, 0, &child, nullptr), ncclRemoteError);
  const Census census(driver);
  EXPECT_ERROR(parent.AwaitError(census.Issue(parent)), ncclRemoteError, "rank 0 has died");
  for (const int flags : {NCCL_SHRINK_DEFAULT, NCCL_SHRINK_ABORT})
    ExpectCircles(driver, Comm(driver, Make(driver, Shrinking(parent, {0}, flags))), {{1, 2}});
}

}  // namespace
