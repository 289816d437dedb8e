// What only CUDA's driver can show: how calls share the GPU with a program's own kernels, and what
// they put into a graph.
#include <cuda.h>
#include <dlfcn.h>

#include <chrono>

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
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    bool idle = false;
    while (!idle && std::chrono::steady_clock::now() < deadline) {
      MUST(Client().stream_query(stream_, &idle));
    }
    return idle;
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
