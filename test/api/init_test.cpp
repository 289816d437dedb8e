// Creating communicators, who is admitted, and the queries.
#include <unistd.h>

#include <cstring>
#include <set>

#include "support/job_test.h"

namespace {

void ExpectWorking(Driver &driver, const Comm &comm) {
  for (const Rank &rank : driver.ranks()) {
    int count = -1;
    int number = -1;
    int device = -1;
    MUST(ncclCommCount(comm[rank], &count));
    MUST(ncclCommUserRank(comm[rank], &number));
    MUST(ncclCommCuDevice(comm[rank], &device));
    EXPECT_EQ(count, driver.size());
    EXPECT_EQ(number, rank.number);
    EXPECT_EQ(device, rank.device);
  }
  RunCalls(driver, comm, Sums({1000, 300007}));
}

JOB_TEST(Queries, VersionAndErrorStrings, Threads(1)) {
  int version = 0;
  MUST(ncclGetVersion(&version));
  EXPECT_EQ(version, NCCL_VERSION_CODE);
  std::set<std::string> texts = {""};
  for (int result = 0; result <= ncclNumResults; result++) {
    EXPECT_TRUE(texts.insert(ncclGetErrorString(ncclResult_t(result))).second) << result;
  }
}

JOB_TEST(Init, ByRank, Typical()) {
  ExpectWorking(driver, Comm(driver));
}

JOB_TEST(Init, All, Grouped(1), Grouped(4)) {
  std::vector<ncclComm_t> handles(driver.size());
  std::vector<int> devices;
  for (const Rank &rank : driver.ranks()) devices.push_back(rank.device);
  MUST(
      ncclCommInitAll(handles.data(), driver.size(), driver.size() > 1 ? devices.data() : nullptr));
  ExpectWorking(driver, Comm(driver, handles));
}

JOB_TEST(Init, OneRankNeedsNoId, Threads(1)) {
  for (const int garbage : {0, 0xcd}) {
    ncclUniqueId id;
    std::memset(&id, garbage, sizeof id);
    ncclComm_t handle = nullptr;
    MUST(ncclCommInitRank(&handle, 1, id, 0));
    ExpectWorking(driver, Comm(driver, std::vector{handle}));
  }
}

JOB_TEST(Init, SeveralCommunicatorsInOneGroup, Threads(2), MixedGrouped()) {
  const std::array<ncclUniqueId, 2> ids = {driver.NewId(), driver.NewId()};
  std::array<std::vector<ncclComm_t>, 2> handles;
  handles.fill(std::vector<ncclComm_t>(driver.ranks().size()));
  {
    const Group group;
    for (size_t i = 0; i < ids.size(); i++) {
      driver.ForEachRank([&](const Rank &rank) {
        MUST(ncclCommInitRank(&handles.at(i)[rank.local], driver.size(), ids.at(i), rank.number));
      });
    }
  }
  for (const auto &created : handles) ExpectWorking(driver, Comm(driver, created));
}

// The config is in a block of its stated size, so that AddressSanitizer sees a read beyond it.
void ExpectWorkingWith(Driver &driver, const ncclConfig_t &config) {
  SCOPED_TRACE("config of version " + std::to_string(config.version));
  Bytes block(config.size);
  std::memcpy(block.data(), &config, std::min(config.size, sizeof config));
  ExpectWorking(driver, Comm(driver, [&](ncclComm_t *handle, const ncclUniqueId &id, int rank) {
                  return ncclCommInitRankConfig(handle, driver.size(), id, rank,
                                                reinterpret_cast<ncclConfig_t *>(block.data()));
                }));
}

JOB_TEST(Init, ConfigsOfOlderAndNewerPrograms, Grouped(2)) {
  const std::vector<std::pair<unsigned, size_t>> layouts = {
      {21403, 24}, {21701, 40}, {21805, 48}, {22703, 72}, {23003, 96}, {23203, 120}, {29900, 200}};
  for (const auto &[version, size] : layouts) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.version = version;
    config.size = size;
    // These bytes were padding then.
    if (version < 21700) config.cgaClusterSize = -77;
    if (version < 22600) config.trafficClass = -77;
    if (version < 23007) config.graphStreamOrdering = -77;
    ExpectWorkingWith(driver, config);
  }
}

JOB_TEST(Init, RanksMayLimitTheirBlocksDifferently, Threads(2)) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.minCTAs = 1;
  config.maxCTAs = driver.drives(0) ? 1 : 5;
  config.commName = "test";
  ExpectWorkingWith(driver, config);
}

JOB_TEST(Init, FinalizeWaitsForQueuedCalls, Threads(2), Processes(2)) {
  const Comm comm(driver);
  Batch batch(driver, SmallToLarge());
  if (driver.drives(1)) SleepMicroseconds(20000);
  batch.IssueAll(comm);
  MUST(ncclCommFinalize(comm.first()));
  batch.Check();
  EXPECT_EQ(comm.AsyncError(), ncclSuccess);
}

JOB_TEST(Init, RanksMustAgreeOnSettings, Processes(3)) {
  const std::vector<std::array<const char *, 3>> disagreements = {
      {"NCCL_PROTO", "LL", "LL128"},
      {"PARTCCL_ALGO", "direct", "staged"},
      {"NCCL_HOSTID", "one", "another"}};
  for (const auto &[name, usual, odd] : disagreements) {
    SCOPED_TRACE(name);
    EXPECT_ERROR(FailedInit(driver, {{name, driver.drives(2) ? odd : usual}}), ncclInvalidUsage);
  }
  ExpectWorking(driver, Comm(driver));
}

JOB_TEST(Init, AbsentBackEndIsAnError, Only(Needs::kCpu, WithEnvironment("", Threads(1)))) {
  const char *absent = access("/dev/kfd", F_OK) == 0 ? "cuda" : "hip";
  const ScopedSettings scope(driver, {{"PARTCCL_BACKEND", absent}});
  driver.AllowWarnings();
  ncclComm_t handle = nullptr;
  const ncclResult_t result = ncclCommInitRank(&handle, 1, {}, 0);
  EXPECT_NE(result, ncclSuccess);
  EXPECT_ERROR(result, result, absent);
  EXPECT_EQ(handle, nullptr);
}

void ExpectDuplicatesRefused(Driver &driver, const Comm::Init &init) {
  client_device_info device{};
  MUST(Client().device_describe(0, &device));
  EXPECT_ERROR(FailedInit(driver, {{"NCCL_MULTI_RANK_GPU_ENABLE", std::nullopt}}, init),
               ncclInvalidUsage, "rank 0", "rank 1", device.bus_id, "NCCL_MULTI_RANK_GPU_ENABLE");
}

JOB_TEST(Identity, RanksOnOneGpuAreRefused, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Grouped(2)), Only(Needs::kGpu, Processes(2)),
         Threads(2, Streams::kGreenStreams)) {
  ExpectDuplicatesRefused(driver, nullptr);
  ExpectWorking(driver, Comm(driver));
}

JOB_TEST(Identity, RanksOnOneGreenContextAreRefused, Grouped(3, Streams::kGreenContexts)) {
  ExpectDuplicatesRefused(driver, [&](ncclComm_t *handle, const ncclUniqueId &id, int rank) {
    if (rank == 1) driver.Select(driver.ranks()[0]);
    return ncclCommInitRank(handle, driver.size(), id, rank);
  });
}

JOB_TEST(Identity, GreenContextsDoNotTellProcessesApart, Processes(2, Streams::kGreenContexts)) {
  ExpectDuplicatesRefused(driver, nullptr);
}

JOB_TEST(Identity, DistinctRanksNeedNoAdmission, Threads(2, Streams::kGreenContexts),
         Only(Needs::kCpu, Threads(2)), Only(Needs::kCpu, Processes(2))) {
  ExpectWorking(driver, Comm(driver, kDefaultPath, {{"NCCL_MULTI_RANK_GPU_ENABLE", "0"}}));
}

}  // namespace
