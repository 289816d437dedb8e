// A window with an inbox for each sender, and the messages that ranks put there.
#ifndef PARTCCL_TEST_EXCHANGE_H
#define PARTCCL_TEST_EXCHANGE_H

#include <functional>
#include <vector>

#include "support/arena.h"
#include "support/comm.h"

// Peers are ranks of the communicator. `members` has the job's rank for each, if it has not all
// ranks in their order; the others then have a NULL handle, and do nothing.
//
// Each rank's window starts inside its allocation, and has a size of its own. Construction, Reset,
// Register and destruction are collective.
class Exchange {
 public:
  Exchange(Driver &driver, const Comm &comm, size_t message_bytes,
           const std::function<Memory(int rank)> &memory_of, std::vector<int> members = {});
  Exchange(Driver &driver, const Comm &comm, size_t message_bytes, Memory memory = Memory::kNccl);
  // Deregisters the windows of ranks that have not ended.
  ~Exchange();
  Exchange(const Exchange &) = delete;
  Exchange &operator=(const Exchange &) = delete;

  int size() const { return static_cast<int>(members_.size()); }
  size_t message_bytes() const { return message_bytes_; }
  int PeerNumber(const Rank &rank) const;
  ncclWindow_t &window(const Rank &rank) { return windows_[rank.local]; }
  size_t WindowBytes(int peer) const;
  size_t InboxOffset(int sender) const;
  unsigned char *Inbox(const Rank &rank, int sender) const;
  unsigned char *Outbox(const Rank &rank, int receiver) const;
  void ForEachMember(const std::function<void(const Rank &)> &action);

  ncclResult_t RegisterFor(const Rank &rank);
  void Register();
  // Ahead of the other ranks.
  void Free(const Rank &rank);

  ncclResult_t Put(const Rank &rank, int peer, int signal = 0);
  ncclResult_t Wait(const Rank &rank, int peer, int count = 1, int signal = 0) const;
  // In one group, each rank first waits for all, itself included, and then puts to all.
  void IssueAllToAll();
  // That, and the check.
  void RunAllToAll();

  // Empties the inboxes.
  void Reset();
  // Check will expect, in this inbox, what `sender` has for `receiver`.
  void Expect(const Rank &rank, int inbox, int sender, int receiver);
  void ExpectAllToAll();
  // Waits for this driver's streams, and for nothing else. Then compares every byte.
  void Check();

 private:
  void Lay(Arena &arena, int peer) const;
  Bytes Message(int sender, int receiver) const;

  Driver &driver_;
  const Comm &comm_;
  size_t message_bytes_;
  uint64_t seed_;
  std::vector<int> members_;
  std::vector<Arena> arenas_;  // by local rank, as are the next two
  std::vector<ncclWindow_t> windows_;
  std::vector<bool> freed_;
};

#endif
