// ncclCommAbort at every stage of a call, and what it means for the peers. The last rank aborts.
#include <unistd.h>

#include <atomic>
#include <deque>
#include <fstream>
#include <thread>

#include "support/graphs.h"
#include "support/job_test.h"
#include "support/options.h"

namespace {

constexpr size_t kSmall = 100;
constexpr size_t kLarge = 1100009;

bool Aborts(const Driver &driver) {
  return driver.drives(driver.last_rank());
}

ncclResult_t TimedAbort(ncclComm_t handle) {
  const Deadline deadline(SOURCE("ncclCommAbort"), kAbortLimit);
  return ncclCommAbort(handle);
}

void ExpectToDrain(Driver &driver) {
  const Deadline deadline(SOURCE("draining after the abort"), kAbortLimit);
  EXPECT_TRUE(driver.Drain());
}

// On a GPU the call may only have been queued.
void ExpectToBeCutShort(const Driver &driver, ncclResult_t result) {
  EXPECT_TRUE(driver.on_gpu() || result != ncclSuccess);
}

// A thread that makes calls which cannot end. Once constructed it has begun, as it must not use a
// handle that has been aborted.
class StuckCaller {
 public:
  StuckCaller(Driver &driver, const std::function<void()> &call)
      : thread_([this, &driver, call] {
          MUST(Client().device_select(driver.ranks()[0].device));
          id_ = gettid();
          call();
          returned_ = true;
        }) {
    while (id_ == 0) SleepMicroseconds(100);
    // On a GPU it gets the time to be launched. Elsewhere its sleeping shows that it has begun.
    const double end = Now() + 0.25;
    for (int naps = 0; naps < 5 && !returned_ && Now() < end;) {
      SleepMicroseconds(1000);
      if (!driver.on_gpu() && IsAsleep()) naps++;
    }
    if (driver.on_gpu()) SleepMicroseconds(10000);
  }
  ~StuckCaller() { thread_.join(); }
  StuckCaller(const StuckCaller &) = delete;
  StuckCaller &operator=(const StuckCaller &) = delete;

 private:
  bool IsAsleep() const {
    std::string status;
    std::getline(std::ifstream("/proc/self/task/" + std::to_string(id_) + "/stat"), status);
    return status.find(") S ") != std::string::npos;
  }

  std::atomic<pid_t> id_ = 0;
  std::atomic<bool> returned_ = false;
  std::thread thread_;
};

// A communicator's first call waits long for its siblings on the host, before it is launched.
void GetPastTheFirstCall(Driver &driver, const Comm &comm) {
  RunCalls(driver, comm, Sums({1}));
}

void AbortDuring(Driver &driver, Comm &comm, const std::function<void()> &call) {
  {
    const StuckCaller caller(driver, call);
    MUST(TimedAbort(comm.first()));
  }
  comm.End([](ncclComm_t) { return ncclSuccess; });
  ExpectToDrain(driver);
}

void AbortDuringFirstCall(Driver &driver, Comm &comm, Batch &batch) {
  AbortDuring(driver, comm, [&] { ExpectToBeCutShort(driver, batch.TryIssue(comm, 0)); });
}

void ExpectPeersToFail(Driver &driver, const Comm &comm, Batch &batch) {
  driver.Barrier();
  if (!Aborts(driver)) ExpectLossOfLastRank(driver, comm, batch, 0);
  batch.CheckOnlyGuards();
}

// In a shared stream the call waits on the host for its sibling, without limit.
JOB_TEST(Abort, EndsAStuckCallAndPeersGetAnError, Threads(3), Threads(2, Streams::kNull),
         Processes(2)) {
  driver.AllowWarnings();
  for (const Path &path : {kOneShotLL, kDirect, kStaged}) {
    SCOPED_TRACE(path.name);
    Comm comm(driver, path);
    GetPastTheFirstCall(driver, comm);
    Batch batch(driver, Sums({4099, 4099}), path);
    if (Aborts(driver)) AbortDuringFirstCall(driver, comm, batch);
    ExpectPeersToFail(driver, comm, batch);
  }
}

JOB_TEST(Abort, EndsTheRanksOwnSendOrRecv, Threads(2), Processes(2)) {
  driver.AllowWarnings();
  for (const Call &message :
       {MessageOf(0, 1, kSmall), MessageOf(1, 0, (driver.on_gpu() ? 40 : 4) * kLarge)}) {
    Comm comm(driver);
    GetPastTheFirstCall(driver, comm);
    Batch batch(driver, {message});
    if (Aborts(driver)) AbortDuringFirstCall(driver, comm, batch);
    batch.CheckOnlyGuards();
  }
}

Calls CallsOfEachKind() {
  return {{kSmall}, {kSmall}, {kLarge / 8}, MessageOf(0, 1, kLarge), MessageOf(1, 0, kLarge)};
}

JOB_TEST(Abort, EndsAGroupThatIsStuckOrStillOpen, Threads(2), Processes(2)) {
  driver.AllowWarnings();
  for (const bool is_open : {false, true}) {
    Comm comm(driver);
    Batch batch(driver, CallsOfEachKind());
    const auto open_group = [&] {
      MUST(ncclGroupStart());
      batch.IssueAll(comm);
    };
    if (Aborts(driver) && is_open) {
      open_group();
      std::thread([&] { comm.End(TimedAbort); }).join();
      EXPECT_NE(ncclGroupEnd(), ncclSuccess);
    } else if (Aborts(driver)) {
      AbortDuring(driver, comm, [&] {
        open_group();
        ExpectToBeCutShort(driver, ncclGroupEnd());
      });
    }
    ExpectPeersToFail(driver, comm, batch);
  }
}

JOB_TEST(Abort, EndsQueuedReplays, Only(Needs::kGpu, Threads(2)), Only(Needs::kGpu, Processes(2))) {
  driver.AllowWarnings();
  Comm comm(driver);
  Batch batch(driver, CallsOfEachKind());
  Graphs graphs(driver, [&] { batch.IssueAll(comm); });
  const auto replay = [&] {
    for (int i = 0; i < 3; i++) graphs.Launch(0, -1);
  };
  if (Aborts(driver)) {
    replay();
    SleepMicroseconds(10000);
    comm.End(TimedAbort);
    ExpectToDrain(driver);
  }
  driver.Barrier();
  if (!Aborts(driver)) {
    replay();
    ExpectLossOfLastRank(driver, comm, batch, batch.size());
  }
  batch.CheckOnlyGuards();
}

// On a GPU the second one's call is queued behind the first one's, and freeing waits for both.
JOB_TEST(Abort, OfTwoStuckCommunicatorsWorksInEitherOrder, Threads(2), Processes(2)) {
  driver.AllowWarnings();
  for (const size_t first : {0, 1}) {
    std::array<Comm, 2> comms = {Comm(driver), Comm(driver)};
    std::array<Batch, 2> batches = {Batch(driver, Sums({kSmall, kSmall})),
                                    Batch(driver, Sums({kLarge / 8, kSmall}))};
    if (Aborts(driver)) {
      std::deque<StuckCaller> callers;
      for (const size_t i : {0, 1}) {
        const Operands operands = batches.at(i).OperandsOf(driver.ranks()[0], 0);
        callers.emplace_back(driver, [&, i, operands, handle = comms.at(i).first()] {
          client_stream stream = driver.ranks()[0].streams[0];
          ExpectToBeCutShort(driver, Invoke(batches.at(i)[0], operands, 1, 2, handle, stream));
        });
      }
      for (const size_t i : {first, 1 - first}) comms.at(i).End(TimedAbort);
      callers.clear();
      ExpectToDrain(driver);
    }
    for (const size_t i : {0, 1}) ExpectPeersToFail(driver, comms.at(i), batches.at(i));
  }
}

// The first large call waits on the host for the peer's helper thread, and ending a rank takes back
// the memory that it has shared.
JOB_TEST(Abort, NeedsNoHelpFromAStoppedPeer, Processes(2)) {
  driver.AllowWarnings();
  for (const Path &path : {kOneShotLL, kStaged, kDirect}) {
    SCOPED_TRACE(path.name);
    Comm comm(driver, path);
    Batch batch(driver, Sums({70001, kSmall}), path);
    if (path.wants_shared_buffers) {
      batch.IssueAll(comm);
      batch.Check();
    }
    if (Aborts(driver)) driver.Stop(0, [&] { AbortDuringFirstCall(driver, comm, batch); });
    ExpectPeersToFail(driver, comm, batch);
  }
}

// Calls in which rank 0 would write into rank 1's buffer, or read from it.
Calls CallsThatReachTheOwner() {
  constexpr size_t kCount = 70001;
  Calls calls = {MessageOf(0, 1, 4 * kCount), MessageOf(1, 0, 4 * kCount)};
  for (const Operation operation : EveryCollective()) {
    const bool to_root = operation == Operation::kReduce || operation == Operation::kGather;
    calls.push_back(CallOf(operation, kCount, to_root ? 1 : 0));
  }
  if (kSanitized) calls.resize(4);
  return calls;
}

// Collective. The owner has the buffers back once its stream has drained.
void CheckTheOwnersBuffers(Driver &driver, Batch &batch) {
  if (!Aborts(driver)) batch.Disregard(0);
  batch.ExpectUntouched(0);
  batch.Check();
}

// The peer's call runs only after the abort and `take_back`. Another process makes it before,
// behind a call on a second communicator, so that the host cannot refuse it. A sibling's would be
// launched with the owner's.
void AbortBeforeThePeersCallRuns(Driver &driver, Comm &comm, Batch &batch,
                                 const std::function<void()> &take_back) {
  const bool is_queued = driver.placement().processes > 1;
  const Comm other(driver);
  Batch obstacle(driver, Sums({1}));
  GetPastTheFirstCall(driver, comm);
  if (is_queued && !Aborts(driver)) {
    MUST(ncclGroupStart());
    obstacle.Issue(other, 0);
    batch.Issue(comm, 0);
  }
  driver.Barrier();
  if (Aborts(driver)) {
    AbortDuringFirstCall(driver, comm, batch);
    take_back();
  }
  if (is_queued && !Aborts(driver)) {
    EXPECT_ERROR(comm.AwaitError(ncclGroupEnd()), ncclRemoteError, "rank 1");
  } else {
    if (!is_queued) driver.Barrier();
    obstacle.Issue(other, 0);
    if (!Aborts(driver)) ExpectLossOfLastRank(driver, comm, batch, 0);
  }
  obstacle.Check();
}

JOB_TEST(LatePeer, WritesNothingIntoBuffersThatWereTakenBack, Threads(2), Processes(2)) {
  driver.AllowWarnings();
  for (const Call &call : CallsThatReachTheOwner()) {
    SCOPED_TRACE(call.Describe());
    Comm comm(driver, kDirect);
    Batch batch(driver, {call}, kDirect);
    AbortBeforeThePeersCallRuns(driver, comm, batch, [&] { batch.Refill(); });
    CheckTheOwnersBuffers(driver, batch);
  }
}

JOB_TEST(LatePeer, GetsAnErrorAndNoFaultOnceTheBuffersAreFreed, Threads(2), Processes(2)) {
  driver.AllowWarnings();
  for (const Call &call : CallsThatReachTheOwner()) {
    SCOPED_TRACE(call.Describe());
    Comm comm(driver, kDirect);
    Batch batch(driver, {call}, kDirect);
    AbortBeforeThePeersCallRuns(driver, comm, batch, [&] { batch.Free(); });
  }
}

// It has heard that the buffers are ready, so the call may even succeed.
JOB_TEST(LatePeer, ThatIsHeldUpBeforeItsStoresWritesNothing, Processes(2)) {
  driver.AllowWarnings();
  for (const Call &call : CallsThatReachTheOwner()) {
    SCOPED_TRACE(call.Describe());
    Comm comm(driver, kDirect, Hold(0, 50000));
    Batch batch(driver, {call}, kDirect);
    if (Aborts(driver)) {
      AbortDuring(driver, comm, [&] { (void)batch.TryIssue(comm, 0); });
      batch.Refill();
    } else if (const ncclResult_t result = comm.AwaitError(batch.TryIssue(comm, 0))) {
      EXPECT_ERROR(result, ncclRemoteError, "rank 1");
    }
    CheckTheOwnersBuffers(driver, batch);
  }
}

}  // namespace
