// Runs the plans of messages by copy engines on simulated streams, in seeded random interleavings.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <functional>
#include <random>
#include <set>
#include <vector>

extern "C" {
#include "coll/copies_plan.h"
#include "coll/types.h"
}

namespace {

constexpr int kRanks = 5;
constexpr uint32_t kInboxBytes = 4;
constexpr size_t kPartBytes = size_t{kRanks} * kInboxBytes;
// Machines with odd seeds have inboxes on the host, for the ranks of one GPU.
constexpr uint32_t kHostInboxBytes = 3;
constexpr std::array<int, kRanks> kGpuOfRank = {0, 0, 2, 0, 2};
constexpr unsigned kSeeds = 200;
constexpr char kGuard = -1;

using Group = std::vector<std::vector<message>>;  // by rank

// Queues that each run in order, and stop at a wait. Ranks may share one.
class Machine {
 public:
  explicit Machine(unsigned seed) : random_(seed), host_inbox_bytes_(seed % 2 * kHostInboxBytes) {}

  int Below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  size_t AnySize() { return Below((3 * kInboxBytes) + 2); }
  channel &Channel(int source, int destination) {
    return *channel_between(channels_.data(), kRanks, source, destination);
  }

  // The send and the receive of a new message.
  std::pair<message, message> Message(int source, int destination, size_t sent, size_t awaited) {
    Transfer &transfer = transfers_.emplace_back();
    transfer.sent.assign(sent + kInboxBytes, kGuard);
    transfer.received.assign(awaited + kInboxBytes, kGuard);
    std::generate_n(transfer.sent.begin(), sent, [&] { return static_cast<char>(Below(100)); });
    return {{transfer.sent.data(), sent, destination, true},
            {transfer.received.data(), awaited, source, false}};
  }

  void Add(Group &group, int source, int destination, size_t bytes) {
    const auto [send, receive] = Message(source, destination, bytes, bytes);
    group[source].push_back(send);
    group[destination].push_back(receive);
  }

  // One call for the ranks that use this queue, after kernels that use their parts of the stage.
  void Call(const Group &group, int queue, const std::vector<int> &ranks,
            signature collective = {}) {
    std::vector<message_end> ends;
    for (const int rank : ranks) {
      UseStage(queues_[queue], &stage_[rank * kPartBytes]);
      const size_t count = group[rank].size();
      ends.resize(ends.size() + count);
      plan_ends(rank, rank, collective, group[rank].data(), static_cast<int>(count),
                ends.data() + ends.size() - count);
    }
    if (ends.empty()) return;
    const inboxes layout = {channels_.data(),  stage_.data(),    kPartBytes,
                            kInboxBytes,       kRanks,           on_host_.data(),
                            host_inbox_bytes_, kGpuOfRank.data()};
    const copy_sink sink = {&queues_[queue], TakeFlag, TakeCopy, TakeHostCopy};
    EXPECT_EQ(plan_passage(&layout, ends.data(), ends.size(), &sink), ncclSuccess);
  }

  void Call(int rank, const std::vector<message> &messages, signature collective = {}) {
    Group group(kRanks);
    group[rank] = messages;
    Call(group, rank, {rank}, collective);
  }

  // Its data is not checked.
  void Call(int rank, const request &call) {
    plan moves{};
    moves.bytes = call.count * data_types[call.type].bytes;
    moves.rank_count = kRanks;
    moves.collective = call.collective;
    moves.root = call.root;
    char *buffer = spare_.emplace_back(2 * kRanks * moves.bytes).data();
    std::vector<message> messages(size_t{2} * kRanks);
    messages.resize(
        plan_messages(&moves, rank, buffer, buffer + (kRanks * moves.bytes), messages.data()));
    const auto is_own = [&](const message &one) { return one.peer == rank; };
    messages.erase(std::remove_if(messages.begin(), messages.end(), is_own), messages.end());
    Call(rank, messages, signature_of_request(&call));
  }

  // The notices of a rank that still await the peer's half, as the watch reads them.
  std::vector<uint64_t> Pending(int rank, int peer) {
    const channel &in = Channel(peer, rank);
    std::vector<uint64_t> notices = {Channel(rank, peer).notices[1],
                                     in.full.whole == 0 ? in.notices[0] : 0};
    notices.erase(std::remove(notices.begin(), notices.end(), 0), notices.end());
    return notices;
  }

  // Until nothing moves. Gives the number of queues that are stuck.
  int Run() {
    std::vector<Queue *> order;
    order.reserve(queues_.size());
    for (Queue &queue : queues_) order.push_back(&queue);
    for (bool moved = true; moved;) {
      std::shuffle(order.begin(), order.end(), random_);
      moved = std::any_of(order.begin(), order.end(),
                          [&](Queue *queue) { return Advance(*queue, 1 + Below(20)); });
    }
    return static_cast<int>(std::count_if(queues_.begin(), queues_.end(),
                                          [](const Queue &queue) { return !queue.empty(); }));
  }

  void ExpectDelivery() {
    ASSERT_EQ(Run(), 0);
    for (const Transfer &transfer : transfers_) EXPECT_EQ(transfer.received, transfer.sent);
    // So a graph can be replayed.
    for (const channel &one : channels_) {
      EXPECT_EQ(one.room.whole | one.full.whole | one.notices[0] | one.notices[1], 0U);
    }
  }

  void ExpectGuards() const {
    for (const Transfer &transfer : transfers_) {
      EXPECT_EQ(std::count(transfer.received.end() - kInboxBytes, transfer.received.end(), kGuard),
                kInboxBytes);
    }
  }

 private:
  // An operation gives false while it waits.
  using Queue = std::deque<std::function<bool()>>;
  struct Transfer {
    std::vector<char> sent;
    std::vector<char> received;
  };

  static bool Advance(Queue &queue, int most) {
    const size_t before = queue.size();
    for (; most > 0 && !queue.empty() && queue.front()(); most--) queue.pop_front();
    return queue.size() < before;
  }

  static void UseStage(Queue &queue, char *part) {
    queue.emplace_back([=] { return std::memset(part, kGuard, kPartBytes) != nullptr; });
    queue.emplace_back([=] {
      EXPECT_EQ(std::count(part, part + kPartBytes, kGuard), kPartBytes);
      return true;
    });
  }

  static ncclResult_t TakeFlag(void *queue, int /*lane*/, flag_operation operation) {
    static_cast<Queue *>(queue)->emplace_back([=] {
      if (operation.action == FLAG_AWAIT) return *operation.flag >= operation.value;
      std::memcpy(operation.flag, &operation.value, operation.action == FLAG_WRITE ? 8 : 4);
      return true;
    });
    return ncclSuccess;
  }

  static ncclResult_t TakeCopy(void *queue, int /*lane*/, copy work) {
    EXPECT_GT(work.bytes, 0U);
    static_cast<Queue *>(queue)->emplace_back(
        [=] { return std::memcpy(work.to, work.from, work.bytes) != nullptr; });
    return ncclSuccess;
  }

  static ncclResult_t TakeHostCopy(void *queue, int lane, copy work) {
    EXPECT_LE(work.bytes, kHostInboxBytes);
    return TakeCopy(queue, lane, work);
  }

  std::mt19937 random_;
  uint32_t host_inbox_bytes_;
  std::vector<char> on_host_ = std::vector<char>(size_t{kRanks} * kRanks * kHostInboxBytes);
  std::vector<Queue> queues_{kRanks};
  std::vector<channel> channels_{size_t{kRanks} * kRanks};
  std::vector<char> stage_ = std::vector<char>(kRanks * kPartBytes);
  std::deque<Transfer> transfers_;
  std::deque<std::vector<char>> spare_;
};

void ForEachSeed(void (*test)(Machine &)) {
  for (unsigned seed = 0; seed < kSeeds && !testing::Test::HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    Machine machine(seed);
    test(machine);
    machine.ExpectDelivery();
  }
}

Group RandomGroup(Machine &machine, int messages) {
  Group group(kRanks);
  for (int i = 0; i < messages; i++) {
    const int source = machine.Below(kRanks);
    machine.Add(group, source, (source + 1 + machine.Below(kRanks - 1)) % kRanks,
                machine.AnySize());
  }
  return group;
}

TEST(CopyPlan, MatchedGroupsFinishHoweverRanksShareQueues) {
  ForEachSeed([](Machine &machine) {
    std::vector<std::vector<int>> ranks_of_queue(kRanks);
    const int queues = 1 + machine.Below(kRanks);
    for (int rank = 0; rank < kRanks; rank++) ranks_of_queue[machine.Below(queues)].push_back(rank);
    for (int i = 0; i < 4; i++) {
      const Group group = RandomGroup(machine, 1 + machine.Below(24));
      for (int queue = 0; queue < queues; queue++)
        machine.Call(group, queue, ranks_of_queue[queue]);
    }
  });
}

TEST(CopyPlan, ARankMayGroupWhatItsPeersIssueSingly) {
  ForEachSeed([](Machine &machine) {
    Group group(kRanks);
    const int sending_peers = machine.Below(kRanks);
    for (int i = 0; i < 12; i++) {
      const int peer = 1 + machine.Below(kRanks - 1);
      const bool sends = peer <= sending_peers;
      machine.Add(group, sends ? peer : 0, sends ? 0 : peer, machine.AnySize());
    }
    machine.Call(0, group[0]);
    for (int peer = 1; peer < kRanks; peer++) {
      for (const message &one : group[peer]) machine.Call(peer, {one});
    }
  });
}

TEST(CopyPlan, ARepeatedExchangeMayBeCutAfterAnyRepetition) {
  ForEachSeed([](Machine &machine) {
    Group pending(kRanks);
    for (int repetitions = 6; repetitions > 0; repetitions--) {
      for (int rank = 0; rank < kRanks; rank++) {
        machine.Add(pending, rank, (rank + 1) % kRanks, machine.AnySize());
        machine.Add(pending, rank, (rank + kRanks - 1) % kRanks, machine.AnySize());
      }
      for (int rank = 0; rank < kRanks; rank++) {
        if (repetitions > 1 && machine.Below(2) == 0) continue;
        machine.Call(rank, pending[rank]);
        pending[rank].clear();
      }
    }
  });
}

request RandomMove(Machine &machine) {
  constexpr std::array kMoves = {COLLECTIVE_BROADCAST, COLLECTIVE_SCATTER, COLLECTIVE_GATHER,
                                 COLLECTIVE_ALL_GATHER, COLLECTIVE_ALL_TO_ALL};
  request call = {1 + static_cast<uint64_t>(machine.Below(3)),
                  static_cast<ncclDataType_t>(machine.Below(ncclNumTypes)), OPERATION_SUM,
                  kMoves.at(machine.Below(kMoves.size())), 0};
  if (HAS_FLOW(call, FROM_ROOT | TO_ROOT)) call.root = machine.Below(kRanks);
  return call;
}

TEST(CopyPlan, CollectivesFinishWithTheirWitnesses) {
  ForEachSeed([](Machine &machine) {
    for (int i = 0; i < 4; i++) {
      const request call = RandomMove(machine);
      for (int rank = 0; rank < kRanks; rank++) machine.Call(rank, call);
    }
  });
}

// In one respect, so that the messages often stay alike.
request Changed(Machine &machine, request call) {
  const request other = RandomMove(machine);
  const int respect = machine.Below(4);
  if (respect == 0) call.count = other.count;
  if (respect == 1) call.type = other.type;
  if (respect == 2) call.collective = other.collective;
  if (respect == 3) call.root = machine.Below(kRanks);
  if (!HAS_FLOW(call, FROM_ROOT | TO_ROOT)) call.root = 0;
  return call;
}

TEST(CopyPlan, RanksThatDisagreeLeaveTwoThatAwaitEachOtherInDifferentCalls) {
  for (unsigned seed = 0; seed < 5 * kSeeds && !HasFailure(); seed++) {
    SCOPED_TRACE(seed);
    Machine machine(seed);
    const request usual = RandomMove(machine);
    std::set<uint64_t> calls;
    for (int rank = 0; rank < kRanks; rank++) {
      const request call = machine.Below(3) == 0 ? Changed(machine, usual) : usual;
      const signature whole = signature_of_request(&call);
      EXPECT_EQ(call_of_notice(notice_of_call(whole)).kind, whole.kind);
      calls.insert(notice_of_call(whole));
      machine.Call(rank, call);
    }
    machine.Run();
    bool is_shown = false;
    for (int pair = 0; pair < kRanks * kRanks; pair++) {
      const std::vector<uint64_t> one = machine.Pending(pair / kRanks, pair % kRanks);
      const std::vector<uint64_t> other = machine.Pending(pair % kRanks, pair / kRanks);
      is_shown |= !one.empty() && !other.empty() && one[0] != other[0];
    }
    EXPECT_EQ(is_shown, calls.size() > 1);
  }
}

void ExpectStall(size_t sent, size_t awaited) {
  SCOPED_TRACE(testing::Message() << sent << " bytes sent, " << awaited << " awaited");
  Machine machine(sent);
  const auto [send, receive] = machine.Message(0, 1, sent, awaited);
  machine.Call(0, {send});
  machine.Call(1, {receive});
  ASSERT_EQ(machine.Run(), 2);
  // What the watch goes by.
  channel &stuck = machine.Channel(0, 1);
  EXPECT_NE(stuck.room.whole, 0U);
  EXPECT_EQ(call_of_notice(stuck.notices[1]).count, sent);
  EXPECT_EQ(call_of_notice(stuck.notices[0]).count, awaited);

  stuck.room.halves.is_void = stuck.rest.halves.is_void = stuck.full.halves.is_void = 1;
  EXPECT_EQ(machine.Run(), 0);
  machine.ExpectGuards();
}

TEST(CopyPlan, EndsOfDifferentSizesBothStallUntilTheyAreReleased) {
  constexpr size_t kLargest = (3 * kInboxBytes) + 1;
  for (size_t sent = 0; sent <= kLargest; sent++) {
    for (size_t awaited = 0; awaited <= kLargest; awaited++) {
      if (sent != awaited) ExpectStall(sent, awaited);
    }
  }
}

}  // namespace
