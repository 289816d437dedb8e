// Calls in quick succession, with ranks out of step.
#include <cerrno>
#include <csignal>
#include <ctime>
#include <thread>

#include "support/job_test.h"

namespace {

constexpr int kHoldMicroseconds = 300;

// With a stride that depends on the size, the third call's slots overlap those that the slow rank
// is still reading from the second.
JOB_TEST(ScratchReuse, ShrinkingCallsWithASlowReader, Threads(2), Threads(4), Processes(2),
         Processes(4)) {
  const size_t large = driver.size() == 2 ? 114688 : 32768;
  const size_t small = driver.size() == 2 ? 57344 : 28800;
  Calls calls;
  for (size_t i = 0; i < driver.Effort(10, 6, 2); i++) {
    calls.insert(calls.end(), {{large}, {large}, {small}});
  }
  RunOnEveryPath(driver, calls, Hold(1, kHoldMicroseconds));
}

Call MostlySmallCall(Driver &driver) {
  const uint64_t draw = driver.Random() % 1000;
  const auto operation = driver.Random() % 2 == 0
                             ? Operation::kAllReduce
                             : Operation(driver.Random() % (size_t(Operation::kMessage) + 1));
  if (draw < 2) return RandomCall(driver, operation, driver.size(), 20, 22);
  if (draw < 25) return RandomCall(driver, operation, driver.size(), 15, 19);
  return RandomCall(driver, operation, driver.size(), 0, 14);
}

JOB_TEST(Unsynchronised, SizesAroundEveryBoundary, Threads(2), Threads(4, Streams::kGreenContexts),
         Processes(3)) {
  constexpr size_t kBatches = 5;  // to bound the memory
  const Comm comm(driver);
  for (size_t i = 0; i < kBatches; i++) {
    Calls calls(driver.Effort(25000, 20000, 1500) / kBatches);
    for (Call &call : calls) {
      call = MostlySmallCall(driver);
      call.period = 31;
    }
    Batch batch(driver, calls, i % 2 == 0 ? Memory::kPlain : Memory::kNccl);
    batch.IssueAll(comm);
    batch.Check();
  }
}

// Each call's data is copied in just before it and out just after it, so a call that ends before
// its peers have finished with its buffers gives wrong results.
void RunThroughOneBuffer(Driver &driver, const Comm &comm, const Call &shape, size_t calls) {
  Batch batch(driver, Calls(calls + 1, shape), comm.path());
  for (size_t call = 1; call <= calls; call++) {
    batch.Copy(call, 0);
    batch.Issue(comm, 0);
    batch.Copy(0, call);
    driver.KeepInStep(call);
  }
  batch.Disregard(0);
  batch.Check();
}

JOB_TEST(Ordering, LargeCallsThroughOneBuffer, Threads(2), Threads(4, Streams::kGreenContexts),
         Processes(2)) {
  const size_t count = driver.on_gpu() ? size_t{1} << 21U : size_t{1} << 19U;
  const Call sum = {count, ncclFloat32, Op::kSum, true};
  RunThroughOneBuffer(driver, Comm(driver, kTwoShot, Hold(0, 50)), sum, 2);
  for (const Path &path : {kDirect, kStaged}) {
    const Comm comm(driver, path, Hold(0, 50));
    RunThroughOneBuffer(driver, comm, sum, driver.Effort(64, 8, 3));
    // The slow rank is the root and then is not.
    for (const Operation operation : EveryOperation()) {
      for (const int root : {0, 1}) {
        Call call = CallOf(operation, count / driver.Effort(16, 16, 64), root);
        call.receiver = 1 - root;
        RunThroughOneBuffer(driver, comm, call, driver.Effort(4, 3, 2));
      }
    }
  }
}

JOB_TEST(Ordering, CallsAlternateBetweenStreams, Only(Needs::kGpu, Threads(2)),
         Only(Needs::kGpu, Processes(2)), Grouped(3, Streams::kGreenContexts)) {
  for (const Path &path : {kDefaultPath, kStaged}) {
    const Comm comm(driver, path, Hold(1, 20));
    Calls calls(driver.Effort(200, 0, 40));
    for (Call &call : calls) call = RandomCollective(driver, driver.size(), 2, 20);
    Batch batch(driver, calls, path);
    // Ranks change streams at different rates.
    for (size_t call = 0; call < batch.size(); call++) {
      batch.Issue(comm, call, (driver.drives(0) ? call : call / 3) % kLanes);
      driver.KeepInStep(call);
    }
    batch.Check();
  }
}

JOB_TEST(WrapAround, LargeSmallLarge, Threads(3), Processes(2)) {
  constexpr uint64_t kCallsBeforeWrap = 24;
  const size_t large = driver.Effort(1100009, 300007, 100003);
  std::vector<size_t> counts = {large};
  for (size_t i = 0; i < 2 * kCallsBeforeWrap; i++) counts.push_back(1 + (i * i * 3));
  counts.insert(counts.end(), {large, large});
  for (const unsigned bits : {31, 32}) {
    const std::string first = std::to_string((uint64_t{1} << bits) - kCallsBeforeWrap);
    SCOPED_TRACE("first epoch " + first);
    RunOnEveryPath(driver, Sums(counts), {{"PARTCCL_TEST_FIRST_EPOCH", first}});
  }
}

// While it lives, a signal puts the thread that made it to sleep again and again, so that the
// thread is slow in every step of a call, the last included.
class Stutter {
 public:
  Stutter() {
    struct sigaction action{};
    action.sa_handler = Doze;
    action.sa_flags = SA_RESTART;
    MUST_SYSTEM(sigaction(SIGUSR1, &action, nullptr) == 0);
    thread_ = std::thread([this, victim = pthread_self()] {
      for (; !done_; SleepMicroseconds(kDozeMicroseconds * 5 / 4)) pthread_kill(victim, SIGUSR1);
    });
  }
  ~Stutter() {
    done_ = true;
    thread_.join();
  }
  Stutter(const Stutter &) = delete;
  Stutter &operator=(const Stutter &) = delete;

 private:
  static constexpr int kDozeMicroseconds = 1000;

  static void Doze(int /*signal*/) {
    const int saved = errno;
    const timespec pause = {0, kDozeMicroseconds * 1000L};
    nanosleep(&pause, nullptr);
    errno = saved;
  }

  std::atomic<bool> done_{false};
  std::thread thread_;
};

JOB_TEST(StartUp, OneRankIsSlowToLeaveInit, Threads(3), Processes(3)) {
  for (const int slow : {0, driver.size() - 1}) {
    Batch batch(driver, SmallToLarge());
    const Comm comm(driver, [&](ncclComm_t *handle, const ncclUniqueId &id, int rank) {
      std::optional<Stutter> stutter;
      if (rank == slow) stutter.emplace();
      return ncclCommInitRank(handle, driver.size(), id, rank);
    });
    if (driver.drives(slow)) SleepMicroseconds(20000);
    batch.IssueAll(comm);
    batch.Check();
  }
}

}  // namespace
