// Modules and launches. Each row of a grid runs as one block of one thread, and all rows at once.
#include "runtime/kernels.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <thread>

#include "inspect.h"
#include "kernels/images.h"
#include "runtime/devices.h"
#include "runtime/regions.h"
#include "runtime/streams.h"
#include "sdma/engines.h"

struct ihipModuleSymbol_t : Handle<ihipModuleSymbol_t> {
  ihipModuleSymbol_t(int ordinal, cpu_kernel code) : device(ordinal), kernel(code) {}

  int device;
  cpu_kernel kernel;
};

struct ihipModule_t : Handle<ihipModule_t> {
  explicit ihipModule_t(int ordinal) : device(ordinal) {}

  int device;
  std::vector<std::unique_ptr<ihipModuleSymbol_t>> functions;
};

namespace {

#define KERNEL_NAME(family, element) "partccl_" #family "_" #element,
#define PLAIN_KERNEL_NAME(name) "partccl_" #name,
constexpr std::array<const char *, KERNEL_COUNT> kNames = {
    FOR_EACH_KERNEL(KERNEL_NAME) FOR_EACH_PLAIN_KERNEL(PLAIN_KERNEL_NAME)};

thread_local int device_of_kernel = 0;
std::atomic<unsigned> running_rows{0};

void RunGrid(const ihipModuleSymbol_t &function, const launch_args &args, unsigned rows) {
  const auto run = [&](unsigned row) {
    device_of_kernel = function.device;
    running_rows++;
    function.kernel(&args, static_cast<int>(row));
    running_rows--;
  };
  std::vector<std::thread> others;
  for (unsigned row = 1; row < rows; row++) others.emplace_back(run, row);
  run(0);
  for (std::thread &thread : others) thread.join();
}

bool StartsWith(const void *image, const char *magic) {
  return std::strncmp(static_cast<const char *>(image), magic, std::strlen(magic)) == 0;
}

bool IsHipMemory(const uint64_t *word) {
  const std::scoped_lock lock(HipMutex());
  return Reaches(device_of_kernel, word, sizeof *word);
}

}  // namespace

void RingFromKernel(uint64_t *doorbell, uint64_t value) {
  const int node = static_cast<int>(Devices()[device_of_kernel].node);
  if (IsHipMemory(doorbell)) {
    __atomic_store_n(doorbell, value, __ATOMIC_RELEASE);
  } else if (kfd_gpu_access(node, doorbell) != KFD_UNMAPPED) {
    RingFromShader(node, doorbell, value);
  } else {
    Crash("a kernel rang a doorbell that is not mapped on its GPU");
  }
}

// Naps double. The more rows are running the longer they get, or waking would take up the cores.
void PauseKernel(unsigned polls) {
  constexpr unsigned kYields = 4;
  constexpr unsigned kMostDoublings = 12;
  constexpr unsigned kShortestNap = 50;
  constexpr unsigned kNapPerRow = 200;
  if (polls <= kYields) {
    sched_yield();
  } else {
    const unsigned doubled = kShortestNap << std::min(polls - kYields, kMostDoublings);
    usleep(std::min(doubled, kNapPerRow * running_rows));
  }
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) {
  return Call([&] {
    if (module == nullptr || image == nullptr) return hipErrorInvalidValue;
    if (!StartsWith(image, "__CLANG_OFFLOAD_BUNDLE__") && !StartsWith(image, "\177ELF")) {
      return hipErrorInvalidImage;
    }
    *module = new ihipModule_t(CurrentDevice());
    return hipSuccess;
  });
}

hipError_t hipModuleUnload(hipModule_t module) {
  return Call([&] {
    if (!ihipModule_t::IsLive(module)) return hipErrorInvalidHandle;
    AwaitDevice(module->device);
    delete module;
    return hipSuccess;
  });
}

hipError_t hipModuleGetFunction(hipFunction_t *function, hipModule_t module, const char *kname) {
  return Call([&] {
    if (!ihipModule_t::IsLive(module)) return hipErrorInvalidHandle;
    for (size_t i = 0; i < kNames.size(); i++) {
      if (std::strcmp(kNames.at(i), kname) != 0) continue;
      auto found = std::make_unique<ihipModuleSymbol_t>(module->device, cpu_kernels_baseline[i]);
      *function = module->functions.emplace_back(std::move(found)).get();
      return hipSuccess;
    }
    return hipErrorNotFound;
  });
}

hipError_t hipModuleLaunchKernel(hipFunction_t f, unsigned int gridDimX, unsigned int gridDimY,
                                 unsigned int gridDimZ, unsigned int blockDimX,
                                 unsigned int blockDimY, unsigned int blockDimZ,
                                 unsigned int /*sharedMemBytes*/, hipStream_t stream,
                                 void **kernelParams, void **extra) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (!ihipModuleSymbol_t::IsLive(f) || f->device != found.device) return hipErrorInvalidHandle;
    if (gridDimX == 0 || gridDimY == 0 || gridDimZ != 1 || blockDimX != BLOCK_THREADS ||
        blockDimY != 1 || blockDimZ != 1 || kernelParams == nullptr || extra != nullptr) {
      return hipErrorInvalidValue;
    }
    const auto args = std::make_shared<launch_args>(*static_cast<launch_args *>(kernelParams[0]));
    return found.Submit([=] { RunGrid(*f, *args, gridDimY); });
  });
}
