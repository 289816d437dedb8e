// Captured calls, replayed with new inputs among direct calls.
#include <deque>

#include "support/graphs.h"
#include "support/job_test.h"

namespace {

constexpr size_t kReplaysPerDirectCall = 3;
constexpr size_t kReplaysPerDelay = 8;

// The captured calls' buffers, then each replay's data, then the direct calls.
Calls LayOut(Driver &driver, const Calls &captured, size_t replays) {
  Calls calls;
  for (size_t i = 0; i <= replays; i++) calls.insert(calls.end(), captured.begin(), captured.end());
  for (size_t replay = 0; replay < replays; replay += kReplaysPerDirectCall) {
    calls.push_back(replay % 2 == 0
                        ? RandomCollective(driver, driver.size(), 2, 16)
                        : RandomCall(driver, Operation::kMessage, driver.size(), 2, 16));
  }
  return calls;
}

// Direct calls use the first stream, and replays `lane`. Nothing but the library orders the two.
void Replay(Driver &driver, const Comm &comm, const Calls &captured, size_t replays, size_t lane,
            bool grouped = false) {
  const size_t width = captured.size();
  Batch batch(driver, LayOut(driver, captured, replays), comm.path());
  Graphs graphs(driver, [&] {
    std::optional<Group> group;
    if (grouped) group.emplace();
    for (size_t call = 0; call < width; call++) batch.Issue(comm, call);
  });
  size_t direct_call = (replays + 1) * width;
  for (size_t replay = 0; replay < replays; replay++) {
    const size_t data = (replay + 1) * width;
    driver.Note("replay " + std::to_string(replay) + ", path " + comm.path().name);
    for (size_t i = 0; i < width; i++) batch.Copy(data + i, i, lane);
    graphs.Launch(lane, replay % kReplaysPerDelay == 0 ? 1 : -1);
    for (size_t i = 0; i < width; i++) batch.Copy(i, data + i, lane);
    if (replay % kReplaysPerDirectCall == 0) batch.Issue(comm, direct_call++);
    driver.KeepInStep(replay);
  }
  for (size_t i = 0; i < width; i++) batch.Disregard(i);
  batch.Check();
}

Calls ThreeCalls(size_t small, size_t medium, size_t large) {
  return {{small, ncclBfloat16, Op::kAvg, true},
          {medium, ncclFloat32, Op::kPreMulDevice},
          {large, ncclFloat32, Op::kSum, true}};
}

// The first capture comes before any direct call, so that scratch is created during it.
JOB_TEST(Graphs, EachReplayReducesItsOwnInputs, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(2)), Only(Needs::kGpu, Grouped(2)),
         Grouped(4, Streams::kShared), Grouped(4, Streams::kGreenStreams),
         WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32", Threads(8, Streams::kGreenContexts))) {
  const Comm comm(driver);
  Replay(driver, comm, ThreeCalls(100, 100003, 1100009), 6, 0);
  Replay(driver, comm, Sums({257}), driver.Effort(1000, 0, 60), 0);
  Replay(driver, comm, ThreeCalls(3, 1000, 4099), driver.Effort(1000, 0, 30), 0);
}

JOB_TEST(Graphs, EveryPath, Threads(3, Streams::kGreenContexts), Only(Needs::kGpu, Processes(3))) {
  for (const Path &path : EveryPath()) {
    Replay(driver, Comm(driver, path), ThreeCalls(3, 1000, 70001), driver.Effort(40, 0, 7), 0);
  }
}

// There are messages in both directions, and to the rank itself.
JOB_TEST(Graphs, EveryOperationAloneAndGrouped, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(3)), Grouped(3, Streams::kShared),
         Threads(3, Streams::kGreenContexts)) {
  for (const size_t count : {size_t{33}, driver.Effort(300007, 0, 100003)}) {
    Calls calls = {MessageOf(0, 1, count), MessageOf(1, 1, count), MessageOf(0, 1, 0)};
    for (const Operation operation : EveryOperation()) calls.push_back(CallOf(operation, count, 1));
    for (const bool grouped : {false, true}) {
      Replay(driver, Comm(driver), calls, count < 100 ? driver.Effort(20, 0, 7) : 4, 0, grouped);
    }
  }
}

JOB_TEST(Graphs, ReplayOnAnotherStreamThanDirectCalls, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(2)), Grouped(3, Streams::kShared)) {
  const Comm comm(driver, kDefaultPath, Hold(0, 20));
  Replay(driver, comm, ThreeCalls(3, 1000, 70001), driver.Effort(150, 0, 20), 1);
}

// Each rank queues all its replays before the next rank begins, so they must share no hardware
// queue.
JOB_TEST(Graphs, ManyMayBeQueuedAheadOfASibling,
         WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32", Threads(8, Streams::kGreenContexts)),
         WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32", Only(Needs::kCuda, Threads(8)))) {
  constexpr size_t kGraphs = 24;
  const Comm first(driver);
  const Comm second(driver);
  Batch batch(driver, Calls(2 * kGraphs, Call{257}));
  std::deque<Graphs> all;
  for (size_t call = 0; call < batch.size(); call += 2) {
    all.emplace_back(driver, [&] {
      batch.Issue(first, call);
      batch.Issue(second, call + 1);
    });
  }
  for (int rank = 0; rank < driver.size(); rank++) {
    for (size_t i = 0; i < kGraphs && driver.drives(rank); i++) all[i].Launch(i % kLanes, -1);
    driver.Barrier();
  }
  batch.Check();
}

}  // namespace
