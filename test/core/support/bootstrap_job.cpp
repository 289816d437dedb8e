#include "support/bootstrap_job.h"

#include <unistd.h>

#include <filesystem>
#include <thread>

namespace {

size_t Descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

size_t HelperThreads() {
  size_t count = 0;
  for (const auto &thread : std::filesystem::directory_iterator("/proc/self/task")) {
    count += CountOf("partccl-", ReadFile(thread.path() / "comm"));
  }
  return count;
}

std::string RecordOf(int rank, int gather, size_t bytes) {
  std::string record(bytes, 0);
  for (size_t i = 0; i < bytes; i++) record[i] = static_cast<char>(rank + (gather * 101) + (i * 7));
  return record;
}

ncclResult_t Gather(bootstrap *joined, const Member &member) {
  for (int gather = 0; gather < member.gathers; gather++) {
    std::string expected;
    for (int rank = 0; rank < member.rank_count; rank++) {
      expected += RecordOf(rank, gather, member.record_bytes);
    }
    const std::string own = RecordOf(member.rank, gather, member.record_bytes);
    std::string records(expected.size(), '?');
    TRY(bootstrap_all_gather(joined, own.data(), own.size(), records.data()));
    EXPECT_TRUE(records == expected) << "rank " << member.rank << ", all-gather " << gather;
  }
  return ncclSuccess;
}

}  // namespace

std::vector<Member> AllOf(int rank_count) {
  std::vector<Member> members(rank_count);
  for (int rank = 0; rank < rank_count; rank++) members[rank] = {rank, rank_count};
  return members;
}

bool Eventually(const std::function<bool()> &condition) {
  const int64_t deadline = deadline_in(5);
  while (!condition()) {
    if (clock_microseconds() > deadline) return false;
    usleep(2000);
  }
  return true;
}

unique_id ContentsOf(const ncclUniqueId &id) {
  unique_id contents = {};
  EXPECT_EQ(unique_id_open(&id, &contents), ncclSuccess);
  return contents;
}

address RootOf(const ncclUniqueId &id) {
  return ContentsOf(id).root_address;
}

std::string Receive(int socket, size_t bytes) {
  std::string data(bytes, 0);
  size_t received = 0;
  EXPECT_TRUE(Eventually(
      [&] { return socket_receive_some(socket, data.data(), bytes, &received) != EAGAIN; }));
  return data.substr(0, received);
}

void BootstrapJob::SetUp() {
  Sandbox::SetUp();
  Set("NCCL_DEBUG", "NONE");
  Set("NCCL_SOCKET_IFNAME", "lo");
  Set("NCCL_SOCKET_FAMILY", "AF_INET");
  Set("PARTCCL_INIT_TIMEOUT", "20");
  config_load(&config_);
  descriptors_ = Descriptors();
}

void BootstrapJob::TearDown() {
  EXPECT_TRUE(Eventually([] { return HelperThreads() == 0; }));
  EXPECT_EQ(Descriptors(), descriptors_);
  Sandbox::TearDown();
}

ncclUniqueId BootstrapJob::NewId() const {
  ncclUniqueId id = {};
  EXPECT_EQ(bootstrap_create_id(&config_, &id), ncclSuccess) << error_text_of_thread();
  return id;
}

ncclResult_t BootstrapJob::Join(const ncclUniqueId &id, const Member &member,
                                bootstrap **joined) const {
  const berth place = {id, member.rank, member.rank_count};
  return bootstrap_join(&config_, &place, nullptr, joined);
}

Outcome BootstrapJob::Play(const ncclUniqueId &id, const Member &member) const {
  bootstrap *joined = nullptr;
  ncclResult_t result = Join(id, member, &joined);
  if (result == ncclSuccess) result = Gather(joined, member);
  bootstrap_leave(joined, result);
  return {result, result == ncclSuccess ? "" : error_text_of_thread()};
}

std::vector<Outcome> BootstrapJob::PlayAll(const ncclUniqueId &id,
                                           const std::vector<Member> &members) const {
  std::vector<Outcome> outcomes(members.size());
  std::vector<std::thread> threads(members.size());
  for (size_t i = 0; i < members.size(); i++) {
    threads[i] = std::thread([&, i] { outcomes[i] = Play(id, members[i]); });
  }
  for (std::thread &thread : threads) thread.join();
  return outcomes;
}

void BootstrapJob::ExpectSuccess(const ncclUniqueId &id, const std::vector<Member> &members) const {
  ExpectOutcome(id, members, ncclSuccess, "");
}

void BootstrapJob::ExpectOutcome(const ncclUniqueId &id, const std::vector<Member> &members,
                                 ncclResult_t result, const std::string &cause) const {
  for (const Outcome &outcome : PlayAll(id, members)) {
    EXPECT_EQ(outcome.result, result) << outcome.cause;
    EXPECT_CONTAINS(outcome.cause, cause);
  }
}
