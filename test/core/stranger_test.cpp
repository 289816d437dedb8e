// Connections to a job's own listener that are not its ranks.
#include <cerrno>
#include <deque>
#include <random>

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
  void ExpectClosedWithoutAWord() const {
    char byte = 0;
    EXPECT_EQ(socket_receive(socket_, &byte, 1, deadline_in(5)), ECONNRESET);
  }

 private:
  int socket_ = -1;
};

greeting GreetingFor(const ncclUniqueId &id, uint32_t rank, uint32_t rank_count) {
  greeting made = {WIRE_MAGIC, {}, rank, rank_count, 0, 0};
  EXPECT_EQ(bootstrap_secret_of(&id, &made.secret), ncclSuccess);
  return made;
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
  const greeting foreign = GreetingFor(other_id, 0, 2);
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

TEST_F(Strangers, AreRefusedForAnyOneWrongBitOfMagicOrSecret) {
  const ncclUniqueId id = NewId();
  for (size_t bit = 0; bit < 8 * offsetof(greeting, rank) && !HasFailure(); bit++) {
    greeting nearly = GreetingFor(id, 0, 1);
    reinterpret_cast<uint8_t *>(&nearly)[bit / 8] ^= 1U << (bit % 8);
    const Stranger stranger(id);
    stranger.Send(&nearly, sizeof nearly);
    stranger.ExpectClosedWithoutAWord();
  }
  ExpectSuccess(id, AllOf(2));
}

TEST_F(Strangers, WithTheSecretButAnImpossibleRankAreRefused) {
  const ncclUniqueId id = NewId();
  for (const greeting &impossible : {GreetingFor(id, 2, 2), GreetingFor(id, 0, UINT32_MAX)}) {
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
    std::string noise(random() % (sizeof(greeting) + 4), 0);
    for (char &byte : noise) byte = static_cast<char>(random());
    crowd.emplace_back(id).Send(noise.data(), noise.size());
  }
  crowd.front().ExpectClosedWithoutAWord();
  ExpectSuccess(id, AllOf(4));
  for (const Stranger &stranger : crowd) stranger.ExpectClosedWithoutAWord();
}

TEST_F(Strangers, RankThatAnnouncesAnOversizedRecordFailsTheJob) {
  const ncclUniqueId id = NewId();
  const greeting valid = GreetingFor(id, 1, 2);
  const uint32_t record_bytes = UINT32_MAX;
  const Stranger rank(id);
  rank.Send(&valid, sizeof valid);
  rank.Send(&record_bytes, sizeof record_bytes);
  ExpectOutcome(id, {{0, 2}}, ncclRemoteError, "rank 1 broke the bootstrap protocol");
}

}  // namespace
