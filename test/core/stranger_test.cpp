// Connections to a job's own listener that are not its ranks, and listeners that are not its root.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <numeric>
#include <random>
#include <set>
#include <thread>

#include "support/bootstrap_job.h"

namespace {

using Strangers = BootstrapJob;

class Stranger {
 public:
  explicit Stranger(const ncclUniqueId &id) {
    const address root = RootOf(id);
    EXPECT_EQ(socket_connect(&root, deadline_in(5), &socket_), 0);
  }
  ~Stranger() { socket_close(socket_); }
  Stranger(const Stranger &) = delete;
  Stranger &operator=(const Stranger &) = delete;

  void Send(const void *data, size_t bytes) const {
    socket_send(socket_, data, bytes, deadline_in(5));
  }
  void ExpectClosedWithoutAWord() const { EXPECT_EQ(Receive(socket_), ""); }

 private:
  int socket_ = -1;
};

sealed_greeting GreetingFor(const ncclUniqueId &id, uint32_t rank, uint32_t rank_count) {
  greeting plain = {rank, rank_count, 0, 0, 0, {"init", {0, 1}}};
  const job_secret secret = ContentsOf(id).secret;
  sealed_greeting sealed = {};
  wire_seal(&secret, 1, &plain, &sealed);
  return sealed;
}

TEST_F(Strangers, ThatCloseSendThreeBytesOrStaySilentHoldNobodyUp) {
  const ncclUniqueId id = NewId();
  {
    const Stranger closing(id);
  }
  const Stranger brief(id);
  brief.Send("GET", 3);
  const Stranger silent(id);
  const int64_t deadline = deadline_in(2);
  ExpectSuccess(id, AllOf(3));
  EXPECT_LT(clock_microseconds(), deadline);
  brief.ExpectClosedWithoutAWord();
  silent.ExpectClosedWithoutAWord();
}

TEST_F(Strangers, WithAnotherJobsIdLearnNothing) {
  const ncclUniqueId id = NewId();
  const ncclUniqueId other_id = NewId();
  const sealed_greeting foreign = GreetingFor(other_id, 0, 2);
  const Stranger stranger(id);
  stranger.Send(&foreign, sizeof foreign);
  stranger.ExpectClosedWithoutAWord();
  ExpectSuccess(id, AllOf(2));
  ExpectSuccess(other_id, AllOf(2));
}

TEST_F(Strangers, DoNotLearnWhyAJobFailed) {
  const ncclUniqueId id = NewId();
  const Stranger silent(id);
  ExpectOutcome(id, {{0, 2}, {0, 2}}, ncclInvalidUsage, "joined twice");
  silent.ExpectClosedWithoutAWord();
}

TEST_F(Strangers, AreRefusedForOneWrongBitInAnyByte) {
  const ncclUniqueId id = NewId();
  for (size_t bit = 0; bit < 8 * sizeof(sealed_greeting) && !HasFailure(); bit += 7) {
    sealed_greeting nearly = GreetingFor(id, 0, 1);
    reinterpret_cast<uint8_t *>(&nearly)[bit / 8] ^= 1U << (bit % 8);
    const Stranger stranger(id);
    stranger.Send(&nearly, sizeof nearly);
    stranger.ExpectClosedWithoutAWord();
  }
  ExpectSuccess(id, AllOf(2));
}

TEST_F(Strangers, WithTheSecretButAnImpossibleRankAreRefused) {
  const ncclUniqueId id = NewId();
  for (const sealed_greeting &impossible :
       {GreetingFor(id, 2, 2), GreetingFor(id, 0, UINT32_MAX)}) {
    const Stranger stranger(id);
    stranger.Send(&impossible, sizeof impossible);
    stranger.ExpectClosedWithoutAWord();
  }
  ExpectSuccess(id, AllOf(2));
}

TEST_F(Strangers, InACrowdLoseTheirOldestAndTheRanksGetIn) {
  const ncclUniqueId id = NewId();
  std::mt19937 random(1);
  std::deque<Stranger> crowd;
  crowd.emplace_back(id);
  for (int i = 0; i < 250; i++) {
    std::string noise(random() % (sizeof(sealed_greeting) + 4), 0);
    for (char &byte : noise) byte = static_cast<char>(random());
    crowd.emplace_back(id).Send(noise.data(), noise.size());
  }
  crowd.front().ExpectClosedWithoutAWord();
  ExpectSuccess(id, AllOf(4));
  for (const Stranger &stranger : crowd) stranger.ExpectClosedWithoutAWord();
}

TEST_F(Strangers, RankThatAnnouncesAnOversizedRecordFailsTheJob) {
  const ncclUniqueId id = NewId();
  const sealed_greeting valid = GreetingFor(id, 1, 2);
  const message_header oversized = {MESSAGE_RECORD, 0, UINT32_MAX};
  const Stranger rank(id);
  rank.Send(&valid, sizeof valid);
  rank.Send(&oversized, sizeof oversized);
  ExpectOutcome(id, {{0, 2}}, ncclRemoteError, "rank 1 broke the bootstrap protocol");
}

// Takes the address of an id whose root has ended.
class Squatter {
 public:
  explicit Squatter(const ncclUniqueId &id) {
    bootstrap_discard(&id);
    address root = RootOf(id);
    EXPECT_EQ(socket_listen(&root, &listener_), 0);
  }
  ~Squatter() { socket_close(listener_); }
  Squatter(const Squatter &) = delete;
  Squatter &operator=(const Squatter &) = delete;

  int Accept() const {
    int socket = -1;
    EXPECT_TRUE(Eventually([&] { return socket_accept(listener_, &socket) == 0; }));
    return socket;
  }

 private:
  int listener_ = -1;
};

TEST_F(Strangers, ThatPoseAsTheRootGetNeitherSecretNorRecord) {
  const ncclUniqueId id = NewId();
  const Squatter squatter(id);
  std::thread rank([&] { ExpectOutcome(id, {{1, 2, 1000}}, ncclRemoteError, "another program"); });
  const int socket = squatter.Accept();
  std::string heard = Receive(socket, sizeof(sealed_greeting));
  socket_send(socket, &heard[offsetof(sealed_greeting, proof)], sizeof(uint64_t), deadline_in(5));
  heard += Receive(socket);
  rank.join();
  socket_close(socket);
  EXPECT_LT(heard.size(), 1000U);
  for (const uint64_t word : ContentsOf(id).secret.words)
    EXPECT_EQ(CountOf(std::string(reinterpret_cast<const char *>(&word), sizeof word), heard), 0U);
  for (const char *plain : {"init", "another program"}) EXPECT_EQ(CountOf(plain, heard), 0U);
}

TEST_F(Strangers, CannotCrowdOutARankThatIsSlowToGreet) {
  const ncclUniqueId id = NewId();
  const Squatter root(id);
  std::thread rank([&] { ExpectOutcome(id, {{1, 2}}, ncclTimeout, "heard at last"); });
  socket_close(root.Accept());
  const int socket = root.Accept();
  sealed_greeting sealed = {};
  Receive(socket, sizeof sealed).copy(reinterpret_cast<char *>(&sealed), sizeof sealed);
  const job_secret secret = ContentsOf(id).secret;
  const uint64_t welcome = wire_welcome(&secret, sealed.nonce);
  const text_message verdict = {{MESSAGE_VERDICT, ncclTimeout, 13}, "heard at last"};
  socket_send(socket, &welcome, sizeof welcome, deadline_in(5));
  socket_send(socket, &verdict, sizeof verdict.header + verdict.header.bytes, deadline_in(5));
  rank.join();
  socket_close(socket);
}

TEST_F(Strangers, OfAnotherUserAreNotAcceptedOnAUnixSocket) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root, to become another user";
  address name = {};
  address_from_number(clock_microseconds() ^ (uint64_t{1} * getpid() << 40U), &name);
  int listener = -1;
  ASSERT_EQ(socket_listen(&name, &listener), 0);
  int socket = -1;
  const pid_t child = fork();
  if (child == 0) _exit(setuid(65534) == 0 ? socket_connect(&name, deadline_in(5), &socket) : 0);
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), EACCES);
  EXPECT_EQ(socket_accept(listener, &socket), EACCES);
  socket_close(listener);
}

TEST_F(Strangers, SeeSocketNamesThatEveryBitOfTheSecretChanges) {
  std::set<std::string> names;
  for (unsigned bit = 0; bit < 128; bit++) {
    job_secret secret = {};
    secret.words[bit / 64] = uint64_t{1} << (bit % 64);
    for (const uint64_t topic : {uint64_t{0}, secret.words[bit / 64]}) {
      ncclUniqueId id = {};
      bootstrap_derive_id(&secret, topic, &id);
      const address root = RootOf(id);
      EXPECT_TRUE(names.insert(address_name(&root).chars).second) << bit;
    }
  }
}

// The first is the example in SipHash's paper.
TEST(KeyedHash, IsSipHash) {
  const std::array<uint64_t, 2> key = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
  std::array<uint8_t, 15> data{};
  std::iota(data.begin(), data.end(), 0);
  EXPECT_EQ(keyed_hash(key.data(), data.data(), data.size()), 0xa129ca6149be45e5);
  EXPECT_EQ(keyed_hash(key.data(), data.data(), 0), 0x726fdb47dd0e0e31U);
}

}  // namespace
