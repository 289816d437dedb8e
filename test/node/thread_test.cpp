// Real helper threads. Each test runs in a child, as a process loads its NUMA nodes once.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <thread>

#include "cpus.h"
#include "support/sandbox.h"

namespace {

using namespace std::chrono_literals;

Cpus CpusOf(pid_t thread) {
  cpu_set_t mask;
  EXPECT_EQ(sched_getaffinity(thread, sizeof mask, &mask), 0);
  Cpus cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (CPU_ISSET(cpu, &mask)) cpus.insert(cpu);
  }
  return cpus;
}

void PinTo(const Cpus &cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
}

std::string NameOf(pid_t thread) {
  const std::string line = ReadFile("/proc/self/task/" + std::to_string(thread) + "/comm");
  return line.substr(0, line.find('\n'));
}

void InHelper(int near_node, std::function<void()> body) {
  const auto run = [](void *argument) -> void * {
    (*static_cast<std::function<void()> *>(argument))();
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(thread_start_near(&thread, "probe", near_node, run, &body), ncclSuccess);
  pthread_join(thread, nullptr);
}

Cpus CpusOfHelper(int near_node = -1) {
  Cpus cpus;
  InHelper(near_node, [&] { cpus = CpusOf(0); });
  return cpus;
}

// Has two real CPUs, which hwloc is told to put into one node or two.
class Helpers : public Sandbox {
 protected:
  void SetUp() override {
    Sandbox::SetUp();
    unsetenv("HSA_OVERRIDE_CPU_AFFINITY_DEBUG");
    const Cpus allowed = CpusOf(0);
    if (allowed.size() < 2) GTEST_SKIP() << "needs two CPUs";
    a_ = *allowed.begin();
    b_ = *allowed.rbegin();
  }

  static void On(const Nodes &nodes, const std::function<void()> &body) {
    RunInChild([&] {
      Set("HWLOC_SYNTHETIC", SyntheticMachine(nodes));
      body();
    });
  }

  int a_ = 0;
  int b_ = 0;
};

TEST_F(Helpers, HaveTheirNameFromTheStart) {
  RunInChild([] { InHelper(-1, [] { EXPECT_EQ(NameOf(gettid()), "partccl-probe"); }); });
}

TEST_F(Helpers, GetTheWholeNodeAndLeaveTheirCreatorAlone) {
  On({{0, {a_, b_}}}, [&] {
    PinTo({a_});
    EXPECT_EQ(CpusOfHelper(), (Cpus{a_, b_}));
    EXPECT_EQ(CpusOf(0), Cpus{a_});
  });
}

TEST_F(Helpers, StayOnTheirCreatorsNodes) {
  On({{0, {a_}}, {1, {b_}}}, [&] {
    PinTo({b_});
    EXPECT_EQ(CpusOfHelper(), Cpus{b_});
    EXPECT_EQ(CpusOfHelper(0), Cpus{b_});
    PinTo({a_, b_});
    EXPECT_EQ(CpusOfHelper(), (Cpus{a_, b_}));
    EXPECT_EQ(CpusOfHelper(0), Cpus{a_});
  });
}

TEST_F(Helpers, OfHelpersStartFromTheirCreatorsNewCpus) {
  On({{0, {a_}}, {1, {b_}}}, [&] {
    InHelper(1, [&] { EXPECT_EQ(CpusOfHelper(), Cpus{b_}); });
    InHelper(-1, [&] { EXPECT_EQ(CpusOfHelper(1), Cpus{b_}); });
  });
}

TEST_F(Helpers, KeepTheExactMaskIfAsked) {
  On({{0, {a_, b_}}}, [&] {
    Set("HSA_OVERRIDE_CPU_AFFINITY_DEBUG", "0");
    PinTo({b_});
    EXPECT_EQ(CpusOfHelper(0), Cpus{b_});
  });
}

TEST_F(Helpers, FollowTheSettingsOfTheLatestInit) {
  On({{0, {a_, b_}}}, [&] {
    PinTo({b_});
    EXPECT_EQ(CpusOfHelper(), (Cpus{a_, b_}));
    Set("HSA_OVERRIDE_CPU_AFFINITY_DEBUG", "0");
    EXPECT_EQ(CpusOfHelper(), (Cpus{a_, b_}));
    config loaded;
    config_load(&loaded);
    EXPECT_EQ(CpusOfHelper(), Cpus{b_});
  });
}

// The kernel treats CPUs that do not exist as it does those outside a cpuset.
TEST_F(Helpers, GetOnlyThoseCpusOfTheNodeThatAreAllowed) {
  On({{0, {a_, AFFINITY_MAX_CPUS - 1}}}, [&] {
    PinTo({a_});
    EXPECT_EQ(CpusOfHelper(), Cpus{a_});
  });
}

TEST_F(Helpers, GetTheRealNodeOnThisMachine) {
  const Cpus allowed = CpusOf(0);
  RunInChild([&] {
    PinTo({a_});
    const Cpus helper = CpusOfHelper();
    const auto node_of = [](int cpu) {
      const std::string directory = "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
      for (const auto &entry : std::filesystem::directory_iterator(directory)) {
        if (entry.path().filename().string().rfind("node", 0) == 0) return entry.path().filename();
      }
      return std::filesystem::path();
    };
    for (const int cpu : allowed) EXPECT_EQ(helper.count(cpu) != 0, node_of(cpu) == node_of(a_));
    EXPECT_LACKS(ReadFile("/proc/self/maps"), "/hwloc_") << "a plugin is still loaded";
  });
}

// Sanitizers do not support threads in the child of a process that has several.
#ifndef PARTCCL_SANITIZED
TEST_F(Helpers, StartInAChildThatIsForkedWhileTheNodesAreLoaded) {
  for (int delay = 0; delay < 3000; delay += 250) {
    On({{0, {a_, b_}}}, [&] {
      PinTo({a_, b_});
      std::thread loader([] { CpusOfHelper(); });
      usleep(delay);
      RunInChild([&] {
        PinTo({a_});
        EXPECT_EQ(CpusOfHelper(), (Cpus{a_, b_}));
      });
      loader.join();
    });
  }
}
#endif

std::set<pid_t> Threads() {
  std::set<pid_t> threads;
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task"))
    threads.insert(std::stoi(task.path().filename()));
  return threads;
}

std::chrono::nanoseconds CpuTimeOf(pid_t thread) {
  constexpr unsigned kSchedulersClockOfThread = 6;
  timespec time = {};
  clock_gettime(
      static_cast<clockid_t>((~static_cast<unsigned>(thread) << 3) | kSchedulersClockOfThread),
      &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

void ExpectAsleep(const std::set<pid_t> &helpers) {
  std::this_thread::sleep_for(300ms);
  std::map<pid_t, std::chrono::nanoseconds> before;
  for (const pid_t helper : helpers) before[helper] = CpuTimeOf(helper);
  std::this_thread::sleep_for(1s);
  for (const pid_t helper : helpers) {
    EXPECT_GT(before[helper], 0ns);
    EXPECT_LT((CpuTimeOf(helper) - before[helper]).count(), std::chrono::nanoseconds(20ms).count())
        << NameOf(helper);
  }
}

void BeIdleRank(const ncclUniqueId &id, int rank, const Cpus &node) {
  // A sanitizer starts its own thread with the first one.
  std::thread([] {}).join();
  const std::set<pid_t> earlier = Threads();
  ncclComm_t comm = nullptr;
  ASSERT_EQ(ncclCommInitRank(&comm, 2, id, rank), ncclSuccess);
  std::vector<float> data(1 << 16, 1);
  ASSERT_EQ(ncclAllReduce(data.data(), data.data(), data.size(), ncclFloat, ncclSum, comm, nullptr),
            ncclSuccess);
  std::set<pid_t> helpers = Threads();
  for (const pid_t thread : earlier) helpers.erase(thread);
  EXPECT_GE(helpers.size(), 3U) << "one each for the board, the courier and the queue";
  for (const pid_t helper : helpers) {
    EXPECT_EQ(NameOf(helper).substr(0, 8), "partccl-");
    EXPECT_EQ(CpusOf(helper), node) << NameOf(helper);
  }
  ExpectAsleep(helpers);
  EXPECT_EQ(ncclCommDestroy(comm), ncclSuccess);
}

TEST_F(Helpers, OfAnIdleCommunicatorAreNamedPlacedAndAsleep) {
  Set("PARTCCL_BACKEND", "cpu");
  Set("PARTCCL_ALGO", "engines");
  Set("NCCL_GIN_TYPE", "2");
  Set("NCCL_SOCKET_IFNAME", "lo");
  On({{0, {a_, b_}}}, [&] {
    PinTo({a_});
    std::array<int, 2> id_pipe = {};
    ASSERT_EQ(pipe(id_pipe.data()), 0);
    ncclUniqueId id;
    const pid_t peer = fork();
    if (peer == 0) {
      alarm(60);
      ASSERT_EQ(read(id_pipe[0], &id, sizeof id), ssize_t{sizeof id});
      BeIdleRank(id, 1, {a_, b_});
      return;
    }
    ASSERT_EQ(ncclGetUniqueId(&id), ncclSuccess);
    ASSERT_EQ(write(id_pipe[1], &id, sizeof id), ssize_t{sizeof id});
    BeIdleRank(id, 0, {a_, b_});
    int status = -1;
    waitpid(peer, &status, 0);
    EXPECT_EQ(status, 0);
  });
}

}  // namespace
