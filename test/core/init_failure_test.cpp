// Processes that die, stop, abort or disagree while they make a communicator, on the CPU back end.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "support/bootstrap_job.h"

extern "C" {
#include "core/fingerprint.h"
#include "device/device.h"
}

namespace {

constexpr int kRanks = 3;
constexpr int64_t kSecond = MICROSECONDS_PER_SECOND;

struct Report {
  ncclResult_t result;
  std::array<char, ERROR_TEXT_BYTES> cause;
  std::atomic<int64_t> time;
};

// Shared by the test and its ranks.
struct Stage {
  ncclUniqueId id;
  std::atomic<bool> has_id;
  std::atomic<int> ready;
  std::atomic<int64_t> strike_time;
  std::atomic<bool> is_over;
  std::array<Report, kRanks> reports;
};

// What befalls a process after so many steps: messages sent and memory mapped, by any thread.
struct Fate {
  int signal;
  std::atomic<int> steps_left;
  std::atomic<bool> counts;
};

Stage *stage;
Fate fate;
uint64_t other_build;

void Await(const std::function<bool()> &condition) {
  while (!condition()) usleep(1000);
}

// As a data loader's would.
void LeaveAChildBehind() {
  if (fork() != 0) return;
  Eventually([] { return stage->is_over.load(); });
  _exit(0);
}

template <typename Result>
Result Step(Result result, bool may_fork = false) {
  if (!fate.counts || --fate.steps_left != 0) return result;
  const int callers_errno = errno;
  if (fate.signal == SIGKILL && may_fork) LeaveAChildBehind();
  stage->strike_time = clock_microseconds();
  kill(getpid(), fate.signal);
  errno = callers_errno;
  return result;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
extern "C" {
decltype(send) __real_send, __wrap_send;
decltype(sendmsg) __real_sendmsg, __wrap_sendmsg;
decltype(mmap) __real_mmap, __wrap_mmap;
decltype(device_open) __real_device_open, __wrap_device_open;
decltype(build_fingerprint) __real_build_fingerprint, __wrap_build_fingerprint;

ssize_t __wrap_send(int socket, const void *data, size_t bytes, int flags) {
  return Step(__real_send(socket, data, bytes, flags), true);
}
ssize_t __wrap_sendmsg(int socket, const msghdr *message, int flags) {
  return Step(__real_sendmsg(socket, message, flags), true);
}
void *__wrap_mmap(void *at, size_t bytes, int access, int flags, int file, off_t offset) noexcept {
  return Step(__real_mmap(at, bytes, access, flags, file, offset));
}
// The first thing that an init does but for joining.
ncclResult_t __wrap_device_open(const config *loaded, int ordinal, device **opened,
                                uint64_t *green_context) {
  fate.counts = fate.steps_left > 0;
  Step(0);
  return __real_device_open(loaded, ordinal, opened, green_context);
}
uint64_t __wrap_build_fingerprint() {
  return __real_build_fingerprint() + other_build;
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

namespace {

// Does what comes before the call under test, and returns that call.
using Call = std::function<ncclResult_t(ncclComm_t *)>;
using Occasion = std::function<Call(int rank)>;

ncclUniqueId SharedId(bool makes_it) {
  if (makes_it) {
    EXPECT_EQ(ncclGetUniqueId(&stage->id), ncclSuccess);
    stage->has_id = true;
  }
  Await([] { return stage->has_id.load(); });
  return stage->id;
}

Call Init(int rank) {
  return [rank, id = SharedId(rank == 0)](ncclComm_t *comm) {
    return ncclCommInitRank(comm, kRanks, id, rank);
  };
}

ncclComm_t Parent(int rank, int count) {
  ncclComm_t parent = nullptr;
  const ncclUniqueId id = SharedId(rank == 0);
  if (rank < count) {
    EXPECT_EQ(ncclCommInitRank(&parent, count, id, rank), ncclSuccess);
  }
  stage->ready++;
  Await([] { return stage->ready >= kRanks; });
  return parent;
}

// The children's ranks differ from the parent's, by which errors must name them.
Call Split(int rank) {
  return [rank, parent = Parent(rank, kRanks)](ncclComm_t *comm) {
    fate.counts = fate.steps_left > 0;
    return ncclCommSplit(parent, 0, (rank + 1) % kRanks, comm, nullptr);
  };
}

Call ShrinkWithoutRankZero(int rank) {
  return [rank, parent = Parent(rank, kRanks)](ncclComm_t *comm) {
    fate.counts = fate.steps_left > 0;
    int excluded = 0;
    return rank == 0 ? ncclSuccess : ncclCommShrink(parent, &excluded, 1, comm, nullptr, 0);
  };
}

// Rank 1 invites rank 2.
Call Grow(int rank) {
  ncclComm_t parent = Parent(rank, 2);
  if (rank == 1) {
    EXPECT_EQ(ncclCommGetUniqueId(parent, &stage->id), ncclSuccess);
    stage->ready++;
  }
  Await([] { return stage->ready > kRanks; });
  return [rank, parent](ncclComm_t *comm) {
    if (parent) fate.counts = fate.steps_left > 0;
    return ncclCommGrow(parent, kRanks, rank == 0 ? nullptr : &stage->id, parent ? -1 : rank, comm,
                        nullptr);
  };
}

// Makes the communicator and uses it at once.
ncclResult_t MakeAndReduce(const Call &call) {
  ncclComm_t comm = nullptr;
  const ncclResult_t made = call(&comm);
  fate.counts = false;
  if (made != ncclSuccess || !comm) return made;
  int count = 0;
  int rank = 0;
  ncclCommCount(comm, &count);
  ncclCommUserRank(comm, &rank);
  int bits = 1 << rank;
  TRY(ncclAllReduce(&bits, &bits, 1, ncclInt, ncclSum, comm, nullptr));
  return bits == (1 << count) - 1 ? ncclSuccess : ncclInternalError;
}

class InitFailures : public BootstrapJob {
 protected:
  void SetUp() override {
    BootstrapJob::SetUp();
    Set("PARTCCL_BACKEND", "cpu");
    unsetenv("NCCL_DEBUG");
  }

  // The processes stay until the end, so that none is taken for dead.
  void Start(const std::function<ncclResult_t(int rank)> &play) {
    void *shared =
        mmap(nullptr, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    stage = new (shared) Stage{};
    std::fflush(nullptr);
    for (int rank = 0; rank < kRanks; rank++) {
      processes_.at(rank) = fork();
      if (processes_.at(rank) != 0) continue;
      alarm(60);
      if (!std::freopen(LogOf(rank).c_str(), "w", stderr)) _exit(1);
      Report &report = stage->reports.at(rank);
      report.result = play(rank);
      std::snprintf(report.cause.data(), report.cause.size(), "%s", ncclGetLastError(nullptr));
      report.time = clock_microseconds();
      for (;;) pause();
    }
  }

  // False if the victim has no such step.
  bool StartAndStrike(int victim, int signal, int step, const Occasion &occasion,
                      const std::function<ncclResult_t(int rank, const Call &)> &play = nullptr) {
    Start([&](int rank) {
      const Call call = occasion(rank);
      fate.signal = signal;
      fate.steps_left = rank == victim ? step : 0;
      return play ? play(rank, call) : MakeAndReduce(call);
    });
    EXPECT_TRUE(Eventually([&] { return stage->strike_time != 0 || HasReported(victim); }));
    if (stage->strike_time == 0) {
      End();
      return false;
    }
    siginfo_t change;
    waitid(P_PID, processes_.at(victim), &change, WEXITED | WSTOPPED | WNOWAIT);
    return true;
  }

  void Continue(int rank) const { kill(processes_.at(rank), SIGCONT); }

  void End() const {
    stage->is_over = true;
    for (const pid_t process : processes_) kill(process, SIGKILL);
    for (const pid_t process : processes_) waitpid(process, nullptr, 0);
    munmap(stage, sizeof *stage);
    for (int rank = 0; rank < kRanks; rank++) EXPECT_LACKS(ReadFile(LogOf(rank)), "Sanitizer");
  }

  static std::string LogOf(int rank) { return std::to_string(rank) + ".log"; }
  static bool HasReported(int rank) { return stage->reports.at(rank).time != 0; }

  static const Report &ReportOf(int rank) {
    EXPECT_TRUE(Eventually([&] { return HasReported(rank); })) << "rank " << rank << " hangs";
    return stage->reports.at(rank);
  }

  static void Expect(int rank, ncclResult_t result, const std::string &cause = "") {
    const Report &report = ReportOf(rank);
    EXPECT_EQ(report.result, result) << "rank " << rank << ": " << report.cause.data();
    EXPECT_CONTAINS(report.cause.data(), cause);
  }

  void ExpectOfAll(ncclResult_t result, const std::string &cause = "") const {
    for (int rank = 0; rank < kRanks; rank++) Expect(rank, result, cause);
    End();
  }

  // Calls `attempt` with the victim's steps, until it has no more. INIT_TEST_EVERY_STEP=1 skips
  // none.
  static void ForSteps(int stride, const std::function<bool(int step)> &attempt) {
    stride += EXTRA_STRIDE;
    if (getenv("INIT_TEST_EVERY_STEP")) stride = 1;
    int step = 1;
    for (bool struck = true; struck && !HasFailure(); step += stride) {
      SCOPED_TRACE("step " + std::to_string(step));
      struck = attempt(step);
    }
    EXPECT_TRUE(HasFailure() || step > 1 + stride) << "no step was tried";
  }

  void KillAtSteps(const Occasion &occasion, int victim, int stride, int first_survivor = 0) {
    SCOPED_TRACE("victim " + std::to_string(victim));
    ForSteps(stride, [&](int step) {
      if (!StartAndStrike(victim, SIGKILL, step, occasion)) return false;
      for (int rank = first_survivor; rank < kRanks; rank++) {
        if (rank == victim) continue;
        // A rank whose init ended in time learns of it in its call, under the child's numbers.
        const bool was_in_call = CountOf("a call", ReportOf(rank).cause.data()) > 0;
        Expect(rank, ncclRemoteError, was_in_call ? "rank" : "rank " + std::to_string(victim));
        EXPECT_LT(ReportOf(rank).time - stage->strike_time, 2 * kSecond);
      }
      End();
      return true;
    });
  }

 private:
  std::array<pid_t, kRanks> processes_{};
};

TEST_F(InitFailures, RepeatedRankFailsAll) {
  Start([](int rank) { return MakeAndReduce(Init(rank == 2 ? 1 : rank)); });
  ExpectOfAll(ncclInvalidUsage, "rank 1 joined twice");
}

TEST_F(InitFailures, DifferingRankCountsFailAll) {
  Start([](int rank) {
    ncclComm_t comm = nullptr;
    return ncclCommInitRank(&comm, rank == 1 ? 2 : kRanks, SharedId(rank == 0), rank);
  });
  ExpectOfAll(ncclInvalidUsage, "rank 1 gave 2");
}

TEST_F(InitFailures, DifferingBuildsFailAll) {
  Start([](int rank) {
    other_build = rank == 2;
    return MakeAndReduce(Init(rank));
  });
  ExpectOfAll(ncclInvalidUsage, "rank 0 and rank 2 run different builds");
}

TEST_F(InitFailures, OneRanksCauseReachesTheOthers) {
  Start([](int rank) {
    ncclConfig_t wishes = NCCL_CONFIG_INITIALIZER;
    if (rank == 1) wishes.maxCTAs = -5;
    ncclComm_t comm = nullptr;
    return ncclCommInitRankConfig(&comm, kRanks, SharedId(rank == 0), rank, &wishes);
  });
  for (const int rank : {0, 2})
    Expect(rank, ncclRemoteError, "rank 1 left during init: the config's maxCTAs is -5");
  End();
}

TEST_F(InitFailures, TooManyRanksAreRefusedAtOnce) {
  Start([](int rank) {
    ncclComm_t comm = nullptr;
    return ncclCommInitRank(&comm, rank == 0 ? 257 : INT_MAX, SharedId(rank == 0), rank);
  });
  ExpectOfAll(ncclInvalidArgument, "from 1 to 256 ranks");
}

TEST_F(InitFailures, DeathAtAnyStepOfInitIsNamed) {
  KillAtSteps(Init, 2, 1);
  KillAtSteps(Init, 0, 2);
}

TEST_F(InitFailures, DeathAtAnyStepOfASplitShrinkOrGrowIsNamed) {
  KillAtSteps(Split, 1, 5);
  KillAtSteps(ShrinkWithoutRankZero, 2, 5, 1);
  KillAtSteps(Grow, 2, 3);
  if (!getenv("INIT_TEST_EVERY_STEP")) return;
  for (const int member : {0, 1}) KillAtSteps(Grow, member, 1);
}

// After the last step, the others are reducing already.
TEST_F(InitFailures, RankThatStopsAtAnyStepIsWaitedFor) {
  ForSteps(1, [&](int step) {
    if (!StartAndStrike(1, SIGSTOP, step, Init)) return false;
    usleep(2 * LOOKOUT_MICROSECONDS);
    Continue(1);
    ExpectOfAll(ncclSuccess);
    return true;
  });
}

// Gives ncclTimeout if either the abort or the init takes over a second.
ncclResult_t AbortWhileAPeerIsStopped(int rank, bool blocks) {
  ncclConfig_t wishes = NCCL_CONFIG_INITIALIZER;
  wishes.blocking = blocks;
  ncclComm_t comm = nullptr;
  ncclGroupStart();
  ncclCommInitRankConfig(&comm, kRanks, stage->id, rank, &wishes);
  int64_t start = 0;
  const auto abort = [&start, handle = comm] {
    Await([] { return stage->strike_time != 0; });
    usleep(LOOKOUT_MICROSECONDS);
    start = clock_microseconds();
    ncclCommAbort(handle);
  };
  std::thread aborter = blocks ? std::thread(abort) : std::thread([] {});
  ncclGroupEnd();
  if (!blocks) abort();
  aborter.join();
  return clock_microseconds() - start < kSecond ? ncclSuccess : ncclTimeout;
}

TEST_F(InitFailures, AbortNeedsNoHelpAtAnyStep) {
  bool blocks = false;
  for (const int victim : {0, 2}) {
    const int aborter = 2 - victim;
    ForSteps(victim == 0 ? 3 : 2, [&](int step) {
      blocks = !blocks;
      const auto play = [&](int rank, const Call &call) {
        ncclComm_t comm = nullptr;
        return rank == aborter ? AbortWhileAPeerIsStopped(rank, blocks) : call(&comm);
      };
      if (!StartAndStrike(victim, SIGSTOP, step, Init, play)) return false;
      Expect(aborter, ncclSuccess);
      Continue(victim);
      for (const int rank : {victim, 1}) {
        if (ReportOf(rank).result != ncclSuccess)
          Expect(rank, ncclRemoteError, "rank " + std::to_string(aborter));
      }
      End();
      return true;
    });
  }
}

TEST_F(InitFailures, LateRankIsNamedInOneWarning) {
  Set("PARTCCL_STALL_WARNING_MS", "30");
  const std::vector<std::pair<std::string, Occasion>> occasions = {
      {"init", Init},
      {"ncclCommSplit", Split},
      {"ncclCommShrink", ShrinkWithoutRankZero},
      {"init", Grow}};
  for (const auto &[name, occasion] : occasions) {
    const std::string warning =
        name + " has waited over 30 ms (PARTCCL_STALL_WARNING_MS) for rank ";
    Start([&, prepare = occasion](int rank) {
      const Call call = prepare(rank);
      // The parent's init may have been slow too.
      if (ftruncate(STDERR_FILENO, 0) != 0) return ncclSystemError;
      if (rank == 1) stage->strike_time = clock_microseconds();
      if (rank == 2) Await([] { return stage->is_over.load(); });
      return MakeAndReduce(call);
    });
    Eventually([] { return stage->strike_time != 0; });
    EXPECT_TRUE(Eventually([&] { return CountOf(warning, ReadFile(LogOf(1))) > 0; })) << name;
    usleep(100000);
    EXPECT_EQ(CountOf("rank 2\n", ReadFile(LogOf(1))), 1U);
    EXPECT_EQ(CountOf(warning, ReadFile(LogOf(1))), 1U);
    stage->is_over = true;
    ExpectOfAll(ncclSuccess);
  }
}

TEST_F(InitFailures, ShrinkNamesTheParentsRankAtTheTimeLimit) {
  Start([](int rank) {
    Set("PARTCCL_INIT_TIMEOUT", rank == 1 ? "1" : "20");
    const Call call = ShrinkWithoutRankZero(rank);
    return rank == 1 ? MakeAndReduce(call) : ncclSuccess;
  });
  Expect(1, ncclTimeout,
         "ncclCommShrink gave up after 1 s (PARTCCL_INIT_TIMEOUT) waiting for rank 2");
  End();
}

TEST_F(InitFailures, StoppedRootIsNamedButNotTakenForDead) {
  Set("PARTCCL_STALL_WARNING_MS", "1");
  ASSERT_TRUE(StartAndStrike(0, SIGSTOP, 1, Init));
  EXPECT_TRUE(Eventually([] { return CountOf("rank 0", ReadFile(LogOf(1))) > 0; }));
  Continue(0);
  ExpectOfAll(ncclSuccess);
  EXPECT_EQ(CountOf("has waited", ReadFile(LogOf(1))), 1U);
}

}  // namespace
