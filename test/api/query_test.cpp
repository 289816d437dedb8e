// What a program can ask of teams, and of its peers' windows.
#include "support/exchange.h"
#include "support/job_test.h"

namespace {

using Fields = std::array<int, 3>;

Fields FieldsOf(const ncclTeam_t &team) {
  return {team.nRanks, team.rank, team.stride};
}

JOB_TEST(Teams, AllRanksLoadAndStoreAndEachIsAloneOtherwise, Grouped(3)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  driver.ForEachRank([&](const Rank &rank) {
    ncclComm_t own = comm[rank];
    EXPECT_EQ(FieldsOf(ncclTeamWorld(own)), (Fields{3, rank.number, 1}));
    EXPECT_EQ(FieldsOf(ncclTeamLsa(own)), (Fields{3, rank.number, 1}));
    EXPECT_EQ(FieldsOf(ncclTeamRail(own)), (Fields{1, 0, 3}));
    EXPECT_EQ(FieldsOf(ncclTeamCft(own, NCCL_CFT_TEAM_FLAT)), (Fields{1, 0, 1}));
    EXPECT_EQ(FieldsOf(ncclTeamCftMultimem(own)), (Fields{1, 0, 1}));
    EXPECT_EQ(ncclTeamRankToWorld(own, ncclTeamRail(own), 0), rank.number);
    EXPECT_EQ(ncclTeamRankToLsa(own, ncclTeamWorld(own), 2), 2);
    EXPECT_EQ(ncclTeamRankToWorld(own, ncclTeamWorld(own), 3), -1);
  });
  EXPECT_EQ(ncclTeamRankToWorld(comm.first(), {2, 0, 2}, 1), 2);
  EXPECT_EQ(ncclTeamRail(nullptr).nRanks, 0);
  EXPECT_EQ(ncclTeamRankToLsa(nullptr, {1, 0, 1}, 0), -1);
  EXPECT_EQ(ncclLLA2ACalcSlots(5, 9), 10);
}

JOB_TEST(PeerPointers, CarryCopiesIntoEveryPart, Threads(2), Processes(3), MixedGrouped()) {
  const Comm comm(driver);
  Exchange exchange(driver, comm, 1001);
  exchange.Register();
  driver.Barrier();
  driver.ForEachRank([&](const Rank &rank) {
    for (int peer = 0; peer < driver.size(); peer++) {
      const auto locate = peer % 2 == 0 ? ncclGetPeerDevicePointer : ncclGetLsaDevicePointer;
      void *inbox = nullptr;
      MUST(locate(exchange.window(rank), exchange.InboxOffset(rank.number), peer, &inbox));
      MUST(Client().copy(inbox, exchange.Outbox(rank, peer), exchange.message_bytes(),
                         rank.streams[0]));
    }
  });
  MUST(driver.Drain());
  driver.Barrier();
  exchange.ExpectAllToAll();
  exchange.Check();
}

JOB_TEST(PeerPointers, AreRefusedOutsideALiveWindow, Processes(2)) {
  driver.AllowWarnings();
  const Comm comm(driver);
  ncclWindow_t window = nullptr;
  void *pointer = nullptr;
  {
    Exchange exchange(driver, comm, 1001);
    exchange.Register();
    window = exchange.window(driver.ranks()[0]);
    const size_t bytes = exchange.WindowBytes(1);
    MUST(ncclGetPeerDevicePointer(window, bytes - 1, 1, &pointer));
    EXPECT_ERROR(ncclGetPeerDevicePointer(window, bytes, 1, &pointer), ncclInvalidArgument,
                 "outside");
    EXPECT_ERROR(ncclGetPeerDevicePointer(window, 0, 2, &pointer), ncclInvalidArgument, "2 ranks");
    EXPECT_ERROR(ncclGetPeerDevicePointer(window, 0, -1, &pointer), ncclInvalidArgument, "2 ranks");
    EXPECT_ERROR(ncclGetPeerDevicePointer(window, 0, 0, nullptr), ncclInvalidArgument, "NULL");
  }
  EXPECT_ERROR(ncclGetPeerDevicePointer(window, 0, 0, &pointer), ncclInvalidArgument,
               "not a window");
}

}  // namespace
