#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <random>
#include <thread>

#include "support/bootstrap_job.h"

namespace {

using Bootstrap = BootstrapJob;

TEST_F(Bootstrap, GathersInRankOrder) {
  for (const int rank_count : {1, 2, 65}) ExpectSuccess(NewId(), AllOf(rank_count));
}

TEST_F(Bootstrap, GathersRecordsOfEverySize) {
  for (const size_t bytes : {0, 1, int{BOOTSTRAP_MAX_RECORD_BYTES}}) {
    std::vector<Member> members = AllOf(64);
    for (Member &member : members) member = {member.rank, member.rank_count, bytes, 2};
    ExpectSuccess(NewId(), members);
  }
}

TEST_F(Bootstrap, AnyJobSucceedsInAnyOrderOfArrival) {
  std::mt19937 random(1);
  for (int round = 0; round < 100 && !HasFailure(); round++) {
    std::vector<Member> members = AllOf(static_cast<int>(1 + (random() % 8)));
    const size_t bytes = random() % BOOTSTRAP_MAX_RECORD_BYTES;
    const int gathers = static_cast<int>(1 + (random() % 3));
    for (Member &member : members) member = {member.rank, member.rank_count, bytes, gathers};
    std::shuffle(members.begin(), members.end(), random);
    ExpectSuccess(NewId(), members);
  }
}

TEST_F(Bootstrap, JobsRunSideBySide) {
  const ncclUniqueId first = NewId();
  const ncclUniqueId second = NewId();
  std::thread other([&] { ExpectSuccess(second, AllOf(3)); });
  ExpectSuccess(first, AllOf(4));
  other.join();
}

TEST_F(Bootstrap, RankMayBeForkedAfterTheIdIsMade) {
  const ncclUniqueId id = NewId();
  const pid_t child = fork();
  if (child == 0) _exit(Play(id, {1, 2}).result);
  ExpectSuccess(id, {{0, 2}});
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(Bootstrap, MakerOfTheIdNeedNotBeARank) {
  const ncclUniqueId id = NewId();
  RunInChild([&] { EXPECT_EQ(Play(id, {0, 1}).result, ncclSuccess); });
}

TEST_F(Bootstrap, RepeatedRankFailsEveryRank) {
  ExpectOutcome(NewId(), {{0, 3}, {1, 3}, {1, 3}}, ncclInvalidUsage, "rank 1 joined twice");
}

TEST_F(Bootstrap, DifferingRankCountsFailEveryRank) {
  ExpectOutcome(NewId(), {{0, 3}, {1, 4}, {2, 4}, {3, 4}}, ncclInvalidUsage, "rank 0 gave 3");
}

TEST_F(Bootstrap, DifferingRecordSizesFailEveryRank) {
  ExpectOutcome(NewId(), {{0, 3, 8}, {1, 3, 8}, {2, 3, 16}}, ncclInvalidUsage,
                "run different builds");
}

TEST_F(Bootstrap, AnyRankThatLeavesEarlyIsNamedOnAllOthers) {
  std::mt19937 random(1);
  for (int round = 0; round < 50 && !HasFailure(); round++) {
    std::vector<Member> members = AllOf(static_cast<int>(2 + (random() % 6)));
    for (Member &member : members) member.gathers = 3;
    const size_t leaver = random() % members.size();
    members[leaver].gathers = static_cast<int>(random() % 3);
    std::vector<Outcome> outcomes = PlayAll(NewId(), members);
    outcomes.erase(outcomes.begin() + static_cast<ptrdiff_t>(leaver));
    for (const Outcome &outcome : outcomes) {
      EXPECT_EQ(outcome.result, ncclRemoteError);
      EXPECT_CONTAINS(outcome.cause, "rank " + std::to_string(leaver) + " left during init");
    }
  }
}

TEST_F(Bootstrap, KilledRankIsNamedToOneThatComesLater) {
  const ncclUniqueId id = NewId();
  const pid_t child = fork();
  if (child == 0) {
    bootstrap *joined = nullptr;
    Join(id, {1, 2}, &joined);
    raise(SIGKILL);
  }
  waitpid(child, nullptr, 0);
  ExpectOutcome(id, {{0, 2}}, ncclRemoteError, "rank 1 left during init");
}

TEST_F(Bootstrap, ForkedRankNoticesThatTheMakerOfTheIdHasEnded) {
  config_.init_timeout_seconds = 1;
  RunInChild([&] {
    const ncclUniqueId id = NewId();
    const pid_t maker = getpid();
    if (fork() != 0) return;
    Eventually([&] { return getppid() != maker; });
    WriteFile("cause", Play(id, {1, 2}).cause);
    _exit(0);
  });
  EXPECT_TRUE(Eventually([] { return !ReadFile("cause").empty(); }));
  EXPECT_CONTAINS(ReadFile("cause"), "(usually rank 0) has ended");
}

TEST_F(Bootstrap, RankInTheRootsProcessIsNamedWhenThatDies) {
  const pid_t child = fork();
  if (child == 0) {
    const ncclUniqueId made = NewId();
    WriteFile("id", std::string(made.internal, sizeof made));
    bootstrap *joined = nullptr;
    Join(made, {1, 2}, &joined);
    bootstrap_all_gather(joined, nullptr, 0, &joined);
    raise(SIGKILL);
  }
  ncclUniqueId id = {};
  EXPECT_TRUE(Eventually([&] { return ReadFile("id").copy(id.internal, sizeof id) == sizeof id; }));
  ExpectOutcome(id, {{0, 2, 0, 2}}, ncclRemoteError, "rank 1 left during init");
  waitpid(child, nullptr, 0);
}

TEST_F(Bootstrap, ProcessWarnsOnceOfTheMissingRanks) {
  const Output output = RunInChild([&] {
    unsetenv("NCCL_DEBUG");
    Set("PARTCCL_STALL_WARNING_MS", "100");
    config_load(&config_);
    const ncclUniqueId id = NewId();
    std::thread early([&] { ExpectSuccess(id, {{0, 4, 8, 3}, {2, 4, 8, 3}}); });
    Eventually([] { return !ReadFile("child.err").empty(); });
    usleep(100000);
    ExpectSuccess(id, {{1, 4, 8, 3}, {3, 4, 8, 3}});
    early.join();
  });
  EXPECT_EQ(CountOf("init has waited over 100 ms", output.err), 1U) << output.err;
  EXPECT_CONTAINS(output.err, "rank 1, ");
  EXPECT_CONTAINS(output.err, "rank 3\n");
}

TEST_F(Bootstrap, TimeLimitNamesTheMissingRanks) {
  config_.init_timeout_seconds = 1;
  ExpectOutcome(NewId(), {{0, 20}, {2, 20}}, ncclTimeout,
                "after 1 s (PARTCCL_INIT_TIMEOUT) waiting for rank 1, rank 3, rank 4");
}

TEST_F(Bootstrap, UnusedIdExpires) {
  config_.init_timeout_seconds = 1;
  const ncclUniqueId id = NewId();
  const address root = RootOf(id);
  EXPECT_TRUE(Eventually([&] {
    int probe = -1;
    const int error = socket_connect(&root, deadline_in(1), &probe);
    socket_close(probe);
    return error != 0;
  }));
  ExpectOutcome(id, {{0, 1}}, ncclRemoteError, "older than PARTCCL_INIT_TIMEOUT");
}

TEST_F(Bootstrap, UsedOrDiscardedIdIsRefusedAtOnce) {
  const ncclUniqueId used = NewId();
  ExpectSuccess(used, AllOf(2));
  ExpectOutcome(used, AllOf(2), ncclRemoteError, "the id was used before");
  const ncclUniqueId discarded = NewId();
  bootstrap_discard(&discarded);
  ExpectOutcome(discarded, AllOf(2), ncclRemoteError, "nobody answers for this unique id");
}

TEST_F(Bootstrap, RankThatWaitsLearnsThatTheIdWasDiscarded) {
  const ncclUniqueId id = NewId();
  const pid_t child = fork();
  if (child == 0) {
    Set("NCCL_DEBUG", "WARN");
    Set("NCCL_DEBUG_FILE", "log");
    Set("PARTCCL_STALL_WARNING_MS", "1");
    config_load(&config_);
    _exit(Play(id, {1, 2}).result);
  }
  EXPECT_TRUE(Eventually([] { return !ReadFile("log").empty(); }));
  bootstrap_discard(&id);
  waitpid(child, nullptr, 0);
  EXPECT_CONTAINS(ReadFile("log"), "has used it for one rank alone");
}

TEST_F(Bootstrap, ForeignBytesAreNoId) {
  ncclUniqueId id = {};
  for (const int filling : {0x00, 0xff}) {
    std::memset(&id, filling, sizeof id);
    bootstrap_discard(&id);
    ExpectOutcome(id, {{0, 2}}, ncclInvalidArgument, "not from this library's ncclGetUniqueId");
  }
}

TEST_F(Bootstrap, RankOutOfRangeLeavesTheIdUsable) {
  const ncclUniqueId id = NewId();
  ExpectOutcome(id, {{-1, 2}, {2, 2}, {0, 0}, {0, BOOTSTRAP_MAX_RANKS + 1}}, ncclInvalidArgument,
                "cannot join as rank");
  ExpectSuccess(id, AllOf(2));
}

TEST_F(Bootstrap, HelperThreadTakesNoSignalOfTheProgram) {
  const ncclUniqueId id = NewId();
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  kill(getpid(), SIGUSR1);
  const timespec patience = {5, 0};
  EXPECT_EQ(sigtimedwait(&wanted, nullptr, &patience), SIGUSR1);
  pthread_sigmask(SIG_UNBLOCK, &wanted, nullptr);
  bootstrap_discard(&id);
}

}  // namespace
