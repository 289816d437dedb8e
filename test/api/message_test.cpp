// What is particular to Send and Recv: their order, their groups, and ranks that stand aside.
#include "support/job_test.h"

namespace {

constexpr size_t kTiny = 3;

// More than scratch holds, so that its Send cannot end before its Recv has begun.
size_t Huge(const Driver &driver) {
  return driver.on_gpu() && Client().kind == CLIENT_CUDA ? 20000003 : 3000017;
}

void IssueAsGroup(const Comm &comm, Batch &batch, const Indices &calls) {
  const Group group;
  for (const size_t call : calls) batch.Issue(comm, call);
}

void IssueOneByOne(const Comm &comm, Batch &batch, const Indices &calls) {
  for (const size_t call : calls) batch.Issue(comm, call);
}

// Every pair, and every rank with itself. Some ranks make all their Recvs first.
JOB_TEST(Messages, AllPairsInOneGroup, Threads(1), Threads(2), Grouped(3), Grouped(8), Processes(3),
         MixedThreads(), Threads(3, Streams::kNull), Grouped(3, Streams::kShared),
         Threads(8, Streams::kGreenContexts)) {
  const Comm comm(driver);
  const std::array<size_t, 5> sizes = {0, kTiny, 4099, 70001, Huge(driver) / driver.size()};
  for (const Memory memory : {Memory::kPlain, Memory::kNccl}) {
    Calls calls;
    for (int pair = 0; pair < 2 * driver.size() * driver.size(); pair++) {
      Call &call =
          calls.emplace_back(MessageOf(pair / driver.size() % driver.size(), pair % driver.size(),
                                       sizes.at(driver.Random() % sizes.size())));
      call.null_if_unused = true;
      call.spelling = pair % 2 == 0 ? Spelling::kPlain : Spelling::kOther;
    }
    Batch batch(driver, calls, memory);
    const Indices order = IndicesBy(0, calls.size(), [&](size_t call) {
      return calls[call].receiver % 2 == 0 && driver.drives(calls[call].receiver) ? 0 : 1;
    });
    IssueAsGroup(comm, batch, order);
    batch.Check();
  }
}

JOB_TEST(Messages, ToOnePeerKeepTheirOrderWhicheverSideGroups, Threads(2), Processes(2)) {
  const Comm comm(driver);
  const size_t huge = Huge(driver);
  const std::vector<size_t> sizes = {kTiny, huge, 0,        kTiny, kTiny, 70001,
                                     0,     0,    huge / 2, 4099,  kTiny};
  Calls calls;
  for (const size_t bytes : sizes) calls.push_back(MessageOf(0, 1, bytes));
  for (const size_t bytes : {kTiny, huge / 4}) {
    calls.insert(calls.end(), {MessageOf(1, 0, bytes), MessageOf(0, 1, bytes)});
  }
  for (const Memory memory : {Memory::kPlain, Memory::kNccl}) {
    for (const unsigned grouping_ranks : {0b01U, 0b10U, 0b11U}) {
      SCOPED_TRACE("grouping ranks " + std::to_string(grouping_ranks));
      Batch batch(driver, calls, memory);
      const bool groups = (grouping_ranks & (driver.drives(0) ? 1U : 2U)) != 0;
      (groups ? IssueAsGroup : IssueOneByOne)(comm, batch, IndicesFrom(0, calls.size()));
      batch.Check();
    }
  }
}

// Rank 0's group has the messages in an order in which the others cannot take them.
void RunAgainstTheGroupsOrder(Driver &driver, const Comm &comm, const Calls &calls) {
  for (const Memory memory : {Memory::kPlain, Memory::kNccl}) {
    Batch batch(driver, calls, memory);
    if (driver.drives(0)) {
      Indices order = IndicesFrom(2, calls.size());
      order.insert(order.end(), {1, 0});
      IssueAsGroup(comm, batch, order);
    } else {
      IssueOneByOne(comm, batch, IndicesFrom(0, calls.size()));
    }
    batch.Check();
  }
}

JOB_TEST(Messages, OfAGroupProgressTogether, Threads(3), Processes(3)) {
  const Comm comm(driver);
  const size_t huge = Huge(driver);
  const Call relay = MessageOf(1, 2, kTiny);
  RunAgainstTheGroupsOrder(driver, comm, {MessageOf(0, 1, huge), relay, MessageOf(2, 0, huge)});
  RunAgainstTheGroupsOrder(driver, comm, {MessageOf(0, 1, huge), relay, MessageOf(0, 2, huge)});
  RunAgainstTheGroupsOrder(driver, comm, {MessageOf(1, 0, huge), relay, MessageOf(2, 0, kTiny)});
  // Also when the group is too long for one launch.
  Calls many = {MessageOf(0, 1, kTiny), relay};
  many.insert(many.end(), driver.Effort(300, 300, 150), MessageOf(2, 0, 1001));
  RunAgainstTheGroupsOrder(driver, comm, many);
}

JOB_TEST(Messages, HundredsInAGroup, Threads(3), Grouped(8), Processes(2), MixedGrouped()) {
  const Comm comm(driver);
  Calls calls(driver.Effort(300, 300, 150) * driver.size() / 2);
  for (Call &call : calls) {
    call = RandomCall(driver, Operation::kMessage, driver.size(), 0,
                      driver.Random() % 50 == 0 ? 19 : 12);
    call.period = 31;
  }
  Batch batch(driver, calls);
  IssueAsGroup(comm, batch, ShufflePairs(calls, 0, calls.size(), driver.ranks()[0].number));
  batch.Check();
}

Calls Conversation(const Driver &driver, int one, int other) {
  return {MessageOf(one, other, kTiny), MessageOf(other, one, Huge(driver) / 4),
          MessageOf(one, other, 70001), MessageOf(other, one, kTiny)};
}

JOB_TEST(Messages, NeedNoOtherRank, Threads(3), Processes(3), MixedThreads()) {
  const Comm comm(driver);
  Calls calls = Conversation(driver, 1, 2);
  calls.push_back({20011});
  for (const bool others_wait_in_a_collective : {false, true}) {
    Batch batch(driver, calls);
    if (driver.drives(1) || driver.drives(2)) {
      IssueOneByOne(comm, batch, IndicesFrom(0, calls.size() - 1));
      EXPECT_TRUE(driver.Drain());
    }
    if (!others_wait_in_a_collective) driver.Barrier();
    batch.Issue(comm, calls.size() - 1);
    batch.Check();
  }
}

// The first message comes after the departure, and so does whatever is set up for it.
JOB_TEST(Messages, PassAfterAnotherRankHasLeft, Threads(3), Processes(3)) {
  for (const int leaver : {0, 2}) {
    Batch batch(driver, Conversation(driver, 1, 2 - leaver));
    Comm comm(driver);
    if (driver.drives(leaver)) comm.End(ncclCommDestroy);
    driver.Barrier();
    if (!driver.drives(leaver)) IssueOneByOne(comm, batch, IndicesFrom(0, batch.size()));
    batch.Check();
    EXPECT_EQ(comm.AsyncError(), ncclSuccess);
  }
}

// Each stream fills its calls' buffers just before the group, and empties them just after it.
JOB_TEST(Messages, AGroupWaitsForAllItsStreamsAndHoldsThem, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Grouped(2)), Only(Needs::kGpu, Processes(2))) {
  const Comm comm(driver, kDefaultPath, Hold(0, 100));
  const Calls group = {MessageOf(0, 1, kTiny), MessageOf(1, 0, Huge(driver) / 4),
                       MessageOf(0, 1, 70001), CallOf(Operation::kAllGather, 100),
                       CallOf(Operation::kReduce, 100, 1)};
  const size_t width = group.size();
  constexpr size_t kRounds = 4;
  Calls calls;
  for (size_t i = 0; i <= kRounds; i++) calls.insert(calls.end(), group.begin(), group.end());
  Batch batch(driver, calls);
  for (size_t data = width; data < calls.size(); data += width) {
    const auto lane = [&](size_t call) { return (call + (driver.drives(0) ? 0 : 1)) % kLanes; };
    for (size_t i = 0; i < width; i++) batch.Copy(data + i, i, lane(i));
    {
      const Group open;
      for (size_t i = 0; i < width; i++) batch.Issue(comm, i, lane(i));
    }
    for (size_t i = 0; i < width; i++) batch.Copy(i, data + i, lane(i));
  }
  for (size_t i = 0; i < width; i++) batch.Disregard(i);
  batch.Check();
}

}  // namespace
