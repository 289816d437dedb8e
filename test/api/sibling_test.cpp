// Send and Recv between ranks of one process, whose calls meet on the host if they share a GPU.
#include <chrono>

#include "support/graphs.h"
#include "support/job_test.h"

namespace {

constexpr size_t kSmall = 1001;
constexpr size_t kLarge = 300007;  // more than a ring takes

Placement OnGpu(const Placement &placement) {
  return Only(Needs::kGpu, placement);
}

Placement WithManyQueues(const Placement &placement) {
  return WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32 GPU_MAX_HW_QUEUES=16", OnGpu(placement));
}

Placement WithTwoQueues(const Placement &placement) {
  return WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=2 GPU_MAX_HW_QUEUES=2", OnGpu(placement));
}

// Longer than a thread waits for a sibling that it can run apart from.
void Straggle() {
  SleepMicroseconds(130000);
}

void IssueGroup(const Comm &comm, Batch &batch, size_t first, size_t count) {
  const Group group;
  for (size_t call = first; call < first + count; call++) batch.Issue(comm, call);
}

// Waiting in vain would take 100 ms a round. The fastest round is little affected by load.
void ExpectPromptRounds(Driver &driver, const Calls &round,
                        const std::function<void(const Comm &, Batch &, size_t first)> &issue) {
  constexpr size_t kRounds = 6;
  const Comm comm(driver);
  Calls calls;
  for (size_t i = 0; i < kRounds; i++) calls.insert(calls.end(), round.begin(), round.end());
  Batch batch(driver, calls);
  auto fastest = std::chrono::steady_clock::duration::max();
  for (size_t first = 0; first < calls.size(); first += round.size()) {
    const auto start = std::chrono::steady_clock::now();
    issue(comm, batch, first);
    driver.Barrier();
    fastest = std::min(fastest, std::chrono::steady_clock::now() - start);
  }
  EXPECT_LT(std::chrono::duration<double>(fastest).count(), 0.09);
  batch.Check();
}

JOB_TEST(Siblings, RingWaitsForAStraggler, OnGpu(Threads(8, Streams::kNull)),
         WithTwoQueues(Threads(8)), WithManyQueues(Threads(6)),
         WithTwoQueues(Threads(8, Streams::kGreenContexts))) {
  const Comm comm(driver);
  Calls calls;
  for (const size_t bytes : {kSmall, kLarge, kSmall}) {
    for (int rank = 0; rank < driver.size(); rank++) {
      calls.push_back(MessageOf(rank, (rank + 1) % driver.size(), bytes));
    }
  }
  Batch batch(driver, calls);
  const auto width = static_cast<size_t>(driver.size());
  for (size_t first = 0; first < calls.size(); first += width) {
    if (first == width && driver.drives(3)) Straggle();
    IssueGroup(comm, batch, first, width);
  }
  batch.Check();
}

JOB_TEST(Siblings, PipelineDoesNotStall, OnGpu(Threads(3, Streams::kNull)),
         WithTwoQueues(Threads(4)), WithManyQueues(Threads(3)),
         OnGpu(Threads(3, Streams::kGreenContexts))) {
  for (const size_t bytes : {kSmall, kLarge}) {
    ExpectPromptRounds(driver, {MessageOf(0, 1, bytes), MessageOf(1, 2, bytes)},
                       [&](const Comm &comm, Batch &batch, size_t first) {
                         // The last rank is then waiting already.
                         if (!driver.drives(2)) SleepMicroseconds(2000);
                         batch.Issue(comm, first);
                         batch.Issue(comm, first + 1);
                       });
  }
}

// Rank 1's group needs rank 2's Send, which comes after rank 0's second call.
JOB_TEST(Siblings, AGroupMayNeedLaterCalls, WithManyQueues(Threads(3)),
         WithManyQueues(Threads(3, Streams::kGreenContexts))) {
  const Calls round = {MessageOf(0, 1, kLarge), MessageOf(0, 2, kLarge), MessageOf(2, 1, kLarge)};
  ExpectPromptRounds(driver, round, [&](const Comm &comm, Batch &batch, size_t first) {
    if (driver.drives(1)) {
      IssueGroup(comm, batch, first, round.size());
    } else {
      for (size_t i = 0; i < round.size(); i++) batch.Issue(comm, first + i);
    }
  });
}

JOB_TEST(Siblings, OneThreadMayLeaveHalvesForItsNextGroup, WithManyQueues(Grouped(3))) {
  const Comm comm(driver);
  Batch batch(driver, {MessageOf(0, 1, kLarge), MessageOf(1, 2, kLarge), MessageOf(1, 2, kSmall)});
  const std::vector<Rank> &ranks = driver.ranks();
  {
    const Group group;
    batch.Issue(comm, 0);
    MUST(batch.IssueFor(ranks[2], comm, 1));
  }
  {
    // Rank 2's second Recv is queued behind its first, which needs this group.
    const Group group;
    MUST(batch.IssueFor(ranks[1], comm, 1));
    batch.Issue(comm, 2);
  }
  batch.Check();
}

// Rank 2's Send has been made, but is queued behind a Recv that needs rank 1's next call.
JOB_TEST(Siblings, ACallThatWasMadeMayStillBeHeldUp, WithManyQueues(Grouped(3))) {
  const Comm comm(driver);
  Batch batch(driver, {MessageOf(1, 2, kSmall), MessageOf(2, 0, kSmall), MessageOf(1, 0, kLarge)});
  const std::vector<Rank> &ranks = driver.ranks();
  MUST(batch.IssueFor(ranks[2], comm, 0));
  MUST(batch.IssueFor(ranks[2], comm, 1));
  {
    const Group group;
    MUST(batch.IssueFor(ranks[0], comm, 1));
    batch.Issue(comm, 2);
  }
  MUST(batch.IssueFor(ranks[1], comm, 0));
  batch.Check();
}

// Small sends end by themselves only until they have filled the ring.
JOB_TEST(Siblings, AProducerMayRunAhead, OnGpu(Threads(2, Streams::kNull)),
         WithTwoQueues(Threads(3))) {
  const Comm comm(driver);
  Batch batch(driver, Calls(40, MessageOf(0, driver.last_rank(), 16384)));
  if (!driver.drives(0)) Straggle();
  batch.IssueAll(comm);
  batch.Check();
}

JOB_TEST(Siblings, ASmallSendMayPrecedeItsRecvInOneStream, OnGpu(Grouped(2, Streams::kShared))) {
  const Comm comm(driver);
  Batch batch(driver, Calls(3, MessageOf(0, 1, kSmall)));
  for (const Rank &rank : driver.ranks()) {
    for (size_t call = 0; call < batch.size(); call++) MUST(batch.IssueFor(rank, comm, call));
  }
  batch.Check();
}

void ExpectEnd(Driver &driver, Batch &batch) {
  EXPECT_TRUE(driver.Drain());
  for (size_t call = 0; call < batch.size(); call++) batch.Disregard(call);
  batch.Check();
}

JOB_TEST(Siblings, ACallBehindOneThatWaitsForItIsRefused, OnGpu(Grouped(2, Streams::kShared))) {
  driver.AllowWarnings();
  const Calls overflow(40, MessageOf(0, 1, 16384));
  for (const Calls &calls : {Calls{MessageOf(1, 0, kSmall)}, {MessageOf(0, 1, kLarge)}, overflow}) {
    const Comm comm(driver);
    Batch batch(driver, calls);
    for (size_t call = 0; call < batch.size(); call++) {
      MUST(batch.IssueFor(driver.ranks()[0], comm, call));
    }
    EXPECT_ERROR(batch.IssueFor(driver.ranks()[1], comm, 0), ncclInvalidUsage, "queued behind");
    ExpectEnd(driver, batch);
  }
}

JOB_TEST(Siblings, SoIsACapturedOne, OnGpu(Grouped(2, Streams::kShared))) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, {MessageOf(1, 0, kSmall)});
  const Graphs graphs(driver, [&] {
    MUST(batch.IssueFor(driver.ranks()[0], comm, 0));
    EXPECT_ERROR(batch.IssueFor(driver.ranks()[1], comm, 0), ncclInvalidUsage, "queued behind");
  });
  ExpectEnd(driver, batch);
}

// Rank 0's group cannot end before rank 1's second call, and rank 1's first needs the group.
JOB_TEST(Siblings, SoIsAThreadsAndItsRankCanShrink, OnGpu(Threads(2, Streams::kNull))) {
  driver.AllowWarnings();
  const Comm comm(driver);
  Batch batch(driver, {MessageOf(0, 1, kSmall), MessageOf(1, 0, kSmall)});
  IssueGroup(comm, batch, 0, driver.drives(0) ? 2 : 1);
  driver.Barrier();
  if (driver.drives(1)) EXPECT_ERROR(batch.TryIssue(comm, 1), ncclInvalidUsage, "queued behind");
  ExpectEnd(driver, batch);
  if (driver.drives(0)) {
    EXPECT_ERROR(comm.AsyncError(), ncclRemoteError, "rank 1", "failed to start a call");
    return;
  }
  int excluded = 0;
  ncclComm_t rest = nullptr;
  MUST(ncclCommShrink(comm.first(), &excluded, 1, &rest, nullptr, NCCL_SHRINK_ABORT));
  MUST(ncclCommDestroy(rest));
}

JOB_TEST(Siblings, CapturedAndDirectCallsAreCountedApart, OnGpu(Grouped(2, Streams::kShared))) {
  const Comm comm(driver);
  const Call message = MessageOf(0, 1, kSmall);
  const Call sum = {kSmall};
  Batch batch(driver, {sum, message, sum, sum, sum, message, sum});
  batch.Issue(comm, 0);
  Graphs graphs(driver, [&] {
    for (size_t call = 1; call < 5; call++) batch.Issue(comm, call);
  });
  batch.Issue(comm, 5);
  batch.Issue(comm, 6);
  graphs.Launch(0, -1);
  batch.Check();
}

}  // namespace
