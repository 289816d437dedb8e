#include "support/circles.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "support/checks.h"

namespace {

int PlaceAmong(const Members &members, int rank) {
  const auto found = std::find(members.begin(), members.end(), rank);
  return found == members.end() ? -1 : static_cast<int>(found - members.begin());
}

Members CircleOf(const Circles &circles, const Rank &rank) {
  for (const Members &members : circles) {
    if (PlaceAmong(members, rank.number) >= 0) return members;
  }
  return {};
}

int Ask(ncclResult_t (*query)(ncclComm_t, int *), ncclComm_t handle) {
  int answer = -1;
  MUST(query(handle, &answer));
  return answer;
}

}  // namespace

Census::Census(Driver &driver) : driver_(driver), buffers_(driver.ranks().size()) {
  driver.Barrier();
  driver.ForEachRank([&](const Rank &rank) {
    MUST(Client().allocate(CLIENT_MEMORY_PLAIN, 2 * kBytes, nullptr, &buffers_[rank.local]));
    for (size_t i = 0; i < kCount; i++) host()[i] = (i + 1) << static_cast<size_t>(rank.number);
    Copy(rank, input(rank), host());
    Copy(rank, input(rank) + kCount, host());
  });
  driver.Barrier();
}

Census::~Census() {
  driver_.Barrier();
  driver_.ForEachRank(
      [&](const Rank &rank) { MUST(Client().release(&buffers_[rank.local], nullptr)); });
  driver_.Barrier();
}

ncclResult_t Census::IssueFor(const Rank &rank, ncclComm_t handle, size_t lane) const {
  if (handle == nullptr) return ncclSuccess;
  return ncclAllReduce(input(rank), input(rank) + kCount, kCount, ncclUint64, ncclSum, handle,
                       rank.streams.at(lane));
}

ncclResult_t Census::Issue(const Comm &comm) const {
  return driver_.Together([&](const Rank &rank) { return IssueFor(rank, comm[rank]); });
}

void Census::Check(const Circles &circles) const {
  if (!driver_.Drain()) Abandon(SOURCE("Census"), "the streams are stuck");
  driver_.Barrier();
  driver_.ForEachRank([&](const Rank &rank) {
    uint64_t bits = uint64_t{1} << static_cast<size_t>(rank.number);
    for (const size_t member : CircleOf(circles, rank)) bits |= uint64_t{1} << member;
    Copy(rank, host(), input(rank) + kCount);
    size_t right = 0;
    while (right < kCount && host()[right] == (right + 1) * bits) right++;
    EXPECT_EQ(right, kCount) << "rank " << rank.number << " starts with " << host()[0];
  });
  driver_.Barrier();
}

void Census::Copy(const Rank &rank, void *to, const void *from) {
  MUST(Client().copy(to, from, kBytes, rank.streams[0]));
  MUST(Client().stream_synchronize(rank.streams[0]));
}

Members FirstRanks(int count) {
  Members members(count);
  std::iota(members.begin(), members.end(), 0);
  return members;
}

void ExpectCircles(Driver &driver, const Comm &comm, const Circles &circles) {
  for (const Rank &rank : driver.ranks()) {
    const Members members = CircleOf(circles, rank);
    EXPECT_EQ(comm[rank] == nullptr, members.empty()) << "rank " << rank.number;
    if (comm[rank] == nullptr) continue;
    EXPECT_EQ(Ask(ncclCommCount, comm[rank]), members.size());
    EXPECT_EQ(Ask(ncclCommUserRank, comm[rank]), PlaceAmong(members, rank.number));
    EXPECT_EQ(Ask(ncclCommCuDevice, comm[rank]), rank.device);
  }
  const Census census(driver);
  MUST(census.Issue(comm));
  census.Check(circles);
  MUST(comm.AsyncError());
}

void ExpectWhole(Driver &driver, const Comm &comm) {
  ExpectCircles(driver, comm, {FirstRanks(driver.size())});
}

Handles Make(Driver &driver, const Maker &make, ncclResult_t expected) {
  Handles handles(driver.ranks().size());
  const ncclResult_t result =
      driver.Together([&](const Rank &rank) { return make(rank, &handles[rank.local]); });
  if (expected == ncclSuccess) MUST(result);
  EXPECT_ERROR(result, expected);
  return handles;
}

Maker Splitting(const Comm &parent, const Circles &circles, ncclConfig_t *config) {
  return [&parent, circles, config](const Rank &rank, ncclComm_t *handle) {
    if (parent[rank] == nullptr) return ncclSuccess;
    const Members members = CircleOf(circles, rank);
    return ncclCommSplit(parent[rank], members.empty() ? NCCL_SPLIT_NOCOLOR : members[0],
                         PlaceAmong(members, rank.number) - 1, handle, config);
  };
}

Maker Shrinking(const Comm &parent, Members excluded, int flags) {
  return [&parent, excluded, flags](const Rank &rank, ncclComm_t *handle) mutable {
    if (PlaceAmong(excluded, rank.number) >= 0) return ncclSuccess;
    return ncclCommShrink(parent[rank], excluded.data(), static_cast<int>(excluded.size()), handle,
                          nullptr, flags);
  };
}

Maker Joining(Driver &driver, int count, ncclConfig_t config) {
  return [id = driver.NewId(), count, config](const Rank &rank, ncclComm_t *handle) mutable {
    if (rank.number >= count) return ncclSuccess;
    return ncclCommInitRankConfig(handle, count, id, rank.number, &config);
  };
}

ncclUniqueId IdFrom(Driver &driver, int maker,
                    const std::function<ncclResult_t(const Rank &, ncclUniqueId *)> &make) {
  driver.Barrier();
  for (const Rank &rank : driver.ranks()) {
    if (rank.number == maker) MUST(make(rank, &Board::Get().id));
  }
  driver.Barrier();
  return Board::Get().id;
}

Maker Growing(Driver &driver, const Comm &parent, int host, bool host_passes_id,
              ncclConfig_t *config) {
  const ncclUniqueId id = IdFrom(driver, host, [&](const Rank &rank, ncclUniqueId *made) {
    return ncclCommGetUniqueId(parent[rank], made);
  });
  return [=, &driver, &parent](const Rank &rank, ncclComm_t *handle) {
    const bool is_new = parent[rank] == nullptr;
    const bool passes_id = is_new || (rank.number == host && host_passes_id);
    return ncclCommGrow(parent[rank], driver.size(), passes_id ? &id : nullptr,
                        is_new ? rank.number : -1, handle, config);
  };
}
