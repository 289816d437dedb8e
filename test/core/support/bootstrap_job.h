// Bootstrap jobs on the loopback interface.
#ifndef PARTCCL_TEST_CORE_BOOTSTRAP_JOB_H
#define PARTCCL_TEST_CORE_BOOTSTRAP_JOB_H

#include <functional>
#include <string>
#include <vector>

#include "support/sandbox.h"

struct Member {
  int rank;
  int rank_count;
  size_t record_bytes = 8;
  int gathers = 1;
};

struct Outcome {
  ncclResult_t result;
  std::string cause;
};

std::vector<Member> AllOf(int rank_count);
// Looks again and again, for some seconds.
bool Eventually(const std::function<bool()> &condition);
unique_id ContentsOf(const ncclUniqueId &id);
address RootOf(const ncclUniqueId &id);
// Until the other end closes, or that many bytes have come.
std::string Receive(int socket, size_t bytes = 65536);

// Every test must leave descriptors and helper threads as it found them.
class BootstrapJob : public Sandbox {
 protected:
  void SetUp() override;
  void TearDown() override;

  ncclUniqueId NewId() const;
  ncclResult_t Join(const ncclUniqueId &id, const Member &member, bootstrap **joined) const;
  // Joins, gathers, checks the records and leaves.
  Outcome Play(const ncclUniqueId &id, const Member &member) const;
  // Does so with a thread for each member.
  std::vector<Outcome> PlayAll(const ncclUniqueId &id, const std::vector<Member> &members) const;
  void ExpectSuccess(const ncclUniqueId &id, const std::vector<Member> &members) const;
  void ExpectOutcome(const ncclUniqueId &id, const std::vector<Member> &members,
                     ncclResult_t result, const std::string &cause) const;

  config config_ = {};

 private:
  size_t descriptors_ = 0;
};

#endif
