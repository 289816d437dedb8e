// Communicators made from others, and revoking.
#include <algorithm>
#include <set>
#include <thread>

#include "support/circles.h"
#include "support/job_test.h"
#include "support/resources.h"

namespace {

void ExpectNothingMade(Driver &driver, const Maker &make, ncclResult_t expected) {
  EXPECT_EQ(Make(driver, make, expected), Handles(driver.ranks().size()));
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
