// What only CUDA's driver can show: how calls share the GPU with a program's own kernels, and what
// they put into a graph.
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "support/job_test.h"

namespace {

#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

void Must(const Source &source, CUresult result) {
  if (result != CUDA_SUCCESS) Abandon(source, "gave CUDA error " + std::to_string(result));
}
using ::Must;

constexpr char kWaitsForItsPredecessor[] = R"(
.version 8.0
.target sm_90
.address_size 64
.visible .entry hog() { griddepcontrol.wait; ret; })";

void FillTheGpuBehind(CUfunction kernel, client_stream stream) {
  CUlaunchAttribute early_start{};
  early_start.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early_start.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig shape = {8192,         1, 1, 64, 1, 1, 0, reinterpret_cast<CUstream>(stream),
                                &early_start, 1};
  EXPECT_EQ(DRIVER(cuLaunchKernelEx)(&shape, kernel, nullptr, nullptr), CUDA_SUCCESS);
}

JOB_TEST(Overlap, TheNextKernelLeavesRoomForALatePeer,
         WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32", Only(Needs::kGpu, Grouped(2)))) {
  CUmodule module = nullptr;
  CUfunction hog = nullptr;
  if (Client().kind != CLIENT_CUDA ||
      DRIVER(cuModuleLoadData)(&module, kWaitsForItsPredecessor) != CUDA_SUCCESS) {
    GTEST_SKIP() << "needs an NVIDIA GPU with programmatic dependent launch";
  }
  ASSERT_EQ(DRIVER(cuModuleGetFunction)(&hog, module, "hog"), CUDA_SUCCESS);
  const Comm comm(driver);
  for (const size_t count : {100, 100000, 500000}) {
    Batch batch(driver, Sums({count}));
    MUST(batch.IssueFor(driver.ranks()[0], comm, 0));
    FillTheGpuBehind(hog, driver.ranks()[0].streams[0]);
    SleepMicroseconds(20000);
    MUST(batch.IssueFor(driver.ranks()[1], comm, 0));
    batch.Check();
  }
}

constexpr char kDoesNothing[] = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry whole() { ret; })";

bool WithinASecond(const std::function<bool()> &holds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  while (!holds()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
  }
  return true;
}

bool IsIdle(client_stream stream) {
  bool idle = false;
  MUST(Client().stream_query(stream, &idle));
  return idle;
}

// A kernel whose blocks each need an SM to themselves.
class WholeSms {
 public:
  explicit WholeSms(const Rank &rank) : stream_(rank.streams.back()) {
    MUST(DRIVER(cuModuleLoadData)(&module_, kDoesNothing));
    MUST(DRIVER(cuModuleGetFunction)(&kernel_, module_, "whole"));
    MUST(DRIVER(cuDeviceGetAttribute)(
        &shared_bytes_, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, rank.device));
    MUST(DRIVER(cuFuncSetAttribute)(kernel_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                    shared_bytes_));
    EXPECT_TRUE(Finishes());
  }
  ~WholeSms() { EXPECT_EQ(DRIVER(cuModuleUnload)(module_), CUDA_SUCCESS); }
  WholeSms(const WholeSms &) = delete;
  WholeSms &operator=(const WholeSms &) = delete;

  bool Finishes() const {
    EXPECT_EQ(DRIVER(cuLaunchKernel)(kernel_, 512, 1, 1, 1024, 1, 1, shared_bytes_,
                                     reinterpret_cast<CUstream>(stream_), nullptr, nullptr),
              CUDA_SUCCESS);
    return WithinASecond([&] { return IsIdle(stream_); });
  }

 private:
  client_stream stream_;
  CUmodule module_ = nullptr;
  CUfunction kernel_ = nullptr;
  int shared_bytes_ = 0;
};

// The last rank starts only when the others' kernels have finished, or have had their time.
void ExpectRoomWhileWaiting(Driver &driver, const Call &call) {
  const Comm comm(driver);
  const WholeSms kernel(driver.ranks()[0]);
  const bool late = driver.drives(driver.last_rank());
  for (const Memory memory : {Memory::kPlain, Memory::kNccl}) {
    Batch batch(driver, {call, call}, memory);
    batch.Issue(comm, 0);
    EXPECT_TRUE(driver.Drain());
    if (!late) batch.Issue(comm, 1);
    driver.Barrier();
    if (!late) {
      SleepMicroseconds(5000);
      EXPECT_TRUE(kernel.Finishes()) << call.Describe() << " in " << NameOf(memory) << " memory";
    }
    driver.Barrier();
    if (late) batch.Issue(comm, 1);
    batch.Check();
  }
}

JOB_TEST(Overlap, AWaitingRecvLeavesWholeSms, Only(Needs::kCuda, Threads(2)),
         Only(Needs::kCuda, Processes(2))) {
  ExpectRoomWhileWaiting(driver, MessageOf(1, 0, 32000000));
}

JOB_TEST(Overlap, RanksThatWaitInAnAllReduceLeaveWholeSms, Only(Needs::kMps, Processes(2)),
         Only(Needs::kMps, Processes(4))) {
  ExpectRoomWhileWaiting(driver, {8000000});
}

// Block b raises words[1 + b], and stays until words[0] is raised or three seconds have passed.
constexpr char kStays[] = R"(
.version 7.0
.target sm_80
.address_size 64
.visible .entry stay(.param .u64 words) {
  .reg .pred %p;
  .reg .u32 %r;
  .reg .u64 %words, %own, %end, %now;
  mov.u32 %r, %tid.x;
  setp.ne.u32 %p, %r, 0;
  @%p bra DONE;
  ld.param.u64 %words, [words];
  mov.u32 %r, %ctaid.x;
  mad.wide.u32 %own, %r, 4, %words;
  st.volatile.u32 [%own+4], 1;
  membar.sys;
  mov.u64 %end, %globaltimer;
  add.u64 %end, %end, 3000000000;
AGAIN:
  nanosleep.u32 500000;
  ld.volatile.u32 %r, [%words];
  setp.ne.u32 %p, %r, 0;
  @%p bra DONE;
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %p, %now, %end;
  @%p bra AGAIN;
DONE:
  barrier.sync 0;
  ret;
})";

// Holds every thread of every SM, for as long as it lives.
class FullGpu {
 public:
  explicit FullGpu(const Rank &rank) : stream_(rank.streams.back()) {
    constexpr int kThreads = 512;
    int sms = 0;
    int threads_per_sm = 0;
    CUfunction kernel = nullptr;
    MUST(DRIVER(cuDeviceGetAttribute)(&sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, rank.device));
    MUST(DRIVER(cuDeviceGetAttribute)(
        &threads_per_sm, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, rank.device));
    MUST(DRIVER(cuModuleLoadData)(&module_, kStays));
    MUST(DRIVER(cuModuleGetFunction)(&kernel, module_, "stay"));
    const int blocks = sms * (threads_per_sm / kThreads);
    MUST(DRIVER(cuMemHostAlloc)(&memory_, sizeof(uint32_t) * (1 + blocks),
                                CU_MEMHOSTALLOC_DEVICEMAP));
    std::fill_n(words(), 1 + blocks, 0);
    void *argument = static_cast<void *>(&memory_);
    MUST(DRIVER(cuLaunchKernel)(kernel, blocks, 1, 1, kThreads, 1, 1, 0,
                                reinterpret_cast<CUstream>(stream_), &argument, nullptr));
    EXPECT_TRUE(WithinASecond([&] {
      return std::count(words() + 1, words() + 1 + blocks, 1U) == blocks;
    })) << "not all blocks have started";
  }
  ~FullGpu() {
    EXPECT_FALSE(IsIdle(stream_)) << "the kernel has given up";
    *words() = 1;
    EXPECT_EQ(DRIVER(cuStreamSynchronize)(reinterpret_cast<CUstream>(stream_)), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuMemFreeHost)(memory_), CUDA_SUCCESS);
    EXPECT_EQ(DRIVER(cuModuleUnload)(module_), CUDA_SUCCESS);
  }
  FullGpu(const FullGpu &) = delete;
  FullGpu &operator=(const FullGpu &) = delete;

 private:
  volatile uint32_t *words() const { return static_cast<volatile uint32_t *>(memory_); }

  client_stream stream_;
  CUmodule module_ = nullptr;
  void *memory_ = nullptr;
};

Placement WithAQueueForEachStream(Needs needs, const Placement &placement) {
  return WithEnvironment("CUDA_DEVICE_MAX_CONNECTIONS=32", Only(needs, placement));
}

JOB_TEST(Overlap, MovesByCopyEnginesEndWhileEverySmIsHeld,
         WithAQueueForEachStream(Needs::kCuda, Threads(2)),
         WithAQueueForEachStream(Needs::kCuda, Grouped(3)),
         WithAQueueForEachStream(Needs::kMps, Processes(2))) {
  const Comm comm(driver, kDefaultPath, {{"NCCL_CTA_POLICY", "2"}});
  // The first call pins memory, for which the driver may wait for kernels.
  RunCalls(driver, comm, {CallOf(Operation::kAllGather, 1)});
  for (const size_t bytes : {5, 4096, 70001, 3500003}) {
    Calls calls = {MessageOf(1, 0, bytes), MessageOf(0, 1, bytes), MessageOf(0, 0, bytes)};
    for (const Operation operation :
         {Operation::kBroadcast, Operation::kAllGather, Operation::kAlltoAll, Operation::kGather,
          Operation::kScatter}) {
      calls.push_back(CallOf(operation, bytes, 1, ncclUint8));
    }
    Batch batch(driver, calls);
    EXPECT_TRUE(driver.Drain());
    driver.Barrier();
    std::optional<FullGpu> kernel;
    if (driver.drives(0)) kernel.emplace(driver.ranks()[0]);
    driver.Barrier();
    batch.IssueAll(comm);
    driver.ForEachRank([&](const Rank &rank) {
      EXPECT_TRUE(WithinASecond([&] { return IsIdle(rank.streams[0]); }))
          << "rank " << rank.number << " with moves of " << bytes << " bytes";
    });
    driver.Barrier();
    kernel.reset();
    batch.Check();
  }
}

size_t KernelsInCaptureOf(const Comm &comm, Batch &batch, client_stream stream) {
  MUST(Client().capture_begin(stream, CLIENT_CAPTURE_THREAD_LOCAL));
  {
    const Group group;
    for (size_t call = 0; call < batch.size(); call++) batch.Issue(comm, call);
  }
  CUgraph graph = nullptr;
  MUST(DRIVER(cuStreamEndCapture)(reinterpret_cast<CUstream>(stream), &graph));
  size_t count = 0;
  MUST(DRIVER(cuGraphGetNodes)(graph, nullptr, &count));
  std::vector<CUgraphNode> nodes(count);
  MUST(DRIVER(cuGraphGetNodes)(graph, nodes.data(), &count));
  size_t kernels = 0;
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type{};
    MUST(DRIVER(cuGraphNodeGetType)(node, &type));
    kernels += type == CU_GRAPH_NODE_TYPE_KERNEL ? 1 : 0;
  }
  MUST(DRIVER(cuGraphDestroy)(graph));
  return kernels;
}

// The graphs are never launched, so the calls after them must find the communicator as it was.
JOB_TEST(Fusion, AHundredSmallCallsTakeFewKernels, Only(Needs::kCuda, Threads(2)),
         Only(Needs::kCuda, Processes(2))) {
  const Comm comm(driver);
  Calls collectives;
  Calls messages;
  for (int i = 0; i < 100; i++) {
    collectives.push_back(CallOf(Operation(i % int(Operation::kMessage)), 1 + i, i % 2));
    messages.push_back(MessageOf(i % 2, 1 - (i % 2), 1 + i));
  }
  for (const Calls &calls : {Calls(100, {100}), collectives, messages}) {
    Batch batch(driver, calls);
    const size_t kernels = KernelsInCaptureOf(comm, batch, driver.ranks()[0].streams[0]);
    EXPECT_GT(kernels, 0);
    EXPECT_LE(kernels, 16) << "of which the last is " << calls.back().Describe();
    driver.Barrier();
    {
      const Group group;
      for (size_t call = 0; call < batch.size(); call++) batch.Issue(comm, call);
    }
    batch.Check();
  }
}

}  // namespace
