// A program's kernel that CUDA may launch while the call before it is still running.
#include <cuda.h>
#include <dlfcn.h>

#include "support/job_test.h"

namespace {

#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))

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

}  // namespace
