#include "support/exchange.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "support/checks.h"

namespace {

// An arena has a spare buffer, then the inboxes, then the outboxes.
constexpr size_t kFirstInbox = 1;
constexpr size_t kPeriod = 251;

}  // namespace

Exchange::Exchange(Driver &driver, const Comm &comm, size_t message_bytes,
                   const std::function<Memory(int rank)> &memory_of, std::vector<int> members)
    : driver_(driver),
      comm_(comm),
      message_bytes_(message_bytes),
      seed_(driver.Random()),
      members_(std::move(members)),
      windows_(driver.ranks().size()),
      freed_(driver.ranks().size()) {
  if (members_.empty()) {
    members_.resize(driver.size());
    std::iota(members_.begin(), members_.end(), 0);
  }
  for (const Rank &rank : driver.ranks())
    arenas_.emplace_back(driver, rank, memory_of(rank.number));
  driver.Barrier();
  driver.Note("preparing a window");
  ForEachMember([&](const Rank &rank) {
    Lay(arenas_[rank.local], PeerNumber(rank));
    arenas_[rank.local].Allocate();
  });
  Reset();
}

Exchange::Exchange(Driver &driver, const Comm &comm, size_t message_bytes, Memory memory)
    : Exchange(driver, comm, message_bytes, [=](int) { return memory; }) {}

Exchange::~Exchange() {
  driver_.Barrier();
  driver_.Note("freeing a window");
  ForEachMember([&](const Rank &rank) {
    if (comm_[rank] != nullptr) MUST(ncclCommWindowDeregister(comm_[rank], window(rank)));
    if (!freed_[rank.local]) Free(rank);
  });
  driver_.Barrier();
}

// Two in three outboxes are aligned less well than their inboxes.
void Exchange::Lay(Arena &arena, int peer) const {
  const Format *format = &Format::Of(ncclUint8);
  const auto filler = static_cast<unsigned char>(0xa0 + (peer % 61));
  arena.Add({"spare buffer", format, 1000 * static_cast<size_t>(peer), filler, {}, {}}, 0);
  for (int sender = 0; sender < size(); sender++) {
    arena.Add({"inbox", format, message_bytes_, filler, {}, {}}, 0);
  }
  for (int receiver = 0; receiver < size(); receiver++) {
    const size_t shift = receiver % 3;
    arena.Add({"outbox", format, message_bytes_, 0x30, Message(peer, receiver), {}}, shift * shift);
  }
}

Bytes Exchange::Message(int sender, int receiver) const {
  const uint64_t seed = Mix(Mix(seed_, members_[sender]), members_[receiver]);
  Bytes message(kPeriod);
  for (size_t i = 0; i < kPeriod; i++) message[i] = Mix(seed, i) % 0xa0;
  return message;
}

int Exchange::PeerNumber(const Rank &rank) const {
  return static_cast<int>(std::find(members_.begin(), members_.end(), rank.number) -
                          members_.begin());
}

size_t Exchange::InboxOffset(int sender) const {
  const auto is_laid = [](const Arena &arena) { return arena.bytes() > 0; };
  const Arena &arena = *std::find_if(arenas_.begin(), arenas_.end(), is_laid);
  return arena[kFirstInbox + sender].data - arena[kFirstInbox].data;
}

size_t Exchange::WindowBytes(int peer) const {
  return InboxOffset(size() - 1) + message_bytes_ + (peer % 100);
}

unsigned char *Exchange::Inbox(const Rank &rank, int sender) const {
  const Arena &arena = arenas_[rank.local];
  return arena.At(arena[kFirstInbox + sender].data);
}

unsigned char *Exchange::Outbox(const Rank &rank, int receiver) const {
  return Inbox(rank, size() + receiver);
}

void Exchange::ForEachMember(const std::function<void(const Rank &)> &action) {
  driver_.ForEachRank([&](const Rank &rank) {
    if (PeerNumber(rank) < size()) action(rank);
  });
}

ncclResult_t Exchange::RegisterFor(const Rank &rank) {
  if (PeerNumber(rank) == size()) return ncclSuccess;
  driver_.Note("registering a window");
  return ncclCommWindowRegister(comm_[rank], Inbox(rank, 0), WindowBytes(PeerNumber(rank)),
                                &window(rank), NCCL_WIN_COLL_SYMMETRIC);
}

void Exchange::Register() {
  MUST(driver_.Together([&](const Rank &rank) { return RegisterFor(rank); }));
  driver_.Barrier();
}

void Exchange::Free(const Rank &rank) {
  arenas_[rank.local].Release();
  freed_[rank.local] = true;
}

ncclResult_t Exchange::Put(const Rank &rank, int peer, int signal) {
  return ncclPutSignal(Outbox(rank, peer), message_bytes_, ncclUint8, peer, window(rank),
                       InboxOffset(PeerNumber(rank)), signal, 0, 0, comm_[rank], rank.streams[0]);
}

ncclResult_t Exchange::Wait(const Rank &rank, int peer, int count, int signal) const {
  driver_.Note("waiting for a signal of peer " + std::to_string(peer));
  ncclWaitSignalDesc_t wait = {count, peer, signal, 0};
  return ncclWaitSignal(1, &wait, comm_[rank], rank.streams[0]);
}

void Exchange::IssueAllToAll() {
  driver_.Note("putting " + std::to_string(message_bytes_) + " bytes to all");
  std::vector<ncclWaitSignalDesc_t> waits;
  waits.reserve(size());
  for (int peer = 0; peer < size(); peer++) waits.push_back({1, peer, peer % 5, 0});
  const Group group;
  ForEachMember([&](const Rank &rank) {
    MUST(ncclWaitSignal(size(), waits.data(), comm_[rank], rank.streams[0]));
    for (int peer = 0; peer < size(); peer++) MUST(Put(rank, peer, PeerNumber(rank) % 5));
  });
}

void Exchange::RunAllToAll() {
  IssueAllToAll();
  ExpectAllToAll();
  Check();
  MUST(comm_.AsyncError());
}

void Exchange::Reset() {
  driver_.Barrier();
  ForEachMember([&](const Rank &rank) {
    Arena &arena = arenas_[rank.local];
    for (int sender = 0; sender < size(); sender++) arena[kFirstInbox + sender].after.clear();
    arena.Upload();
  });
  driver_.Barrier();
}

void Exchange::Expect(const Rank &rank, int inbox, int sender, int receiver) {
  arenas_[rank.local][kFirstInbox + inbox].after = Message(sender, receiver);
}

void Exchange::ExpectAllToAll() {
  ForEachMember([&](const Rank &rank) {
    for (int sender = 0; sender < size(); sender++) Expect(rank, sender, sender, PeerNumber(rank));
  });
}

void Exchange::Check() {
  if (!driver_.Drain()) Abandon(SOURCE("hang"), "the streams of one-sided calls are stuck");
  ForEachMember([&](const Rank &rank) {
    Arena &arena = arenas_[rank.local];
    for (const Damage &damage : arena.Inspect()) {
      Fail(SOURCE("wrong data"),
           "rank " + std::to_string(rank.number) + ", " + NameOf(arena.memory()) + " memory, " +
               arena[damage.buffer].role + " " +
               std::to_string((damage.buffer - kFirstInbox) % size()) + ": " +
               std::to_string(damage.count) + " of " + std::to_string(message_bytes_) +
               " bytes are wrong, from " + std::to_string(damage.first) + " to " +
               std::to_string(damage.last));
    }
  });
}
