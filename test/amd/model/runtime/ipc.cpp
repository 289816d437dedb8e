// IPC handles. As with dmabuf, one can be opened only while its exporter holds the memory.
#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "runtime/devices.h"
#include "runtime/regions.h"
#include "runtime/streams.h"

namespace {

using Kind = Region::Kind;

// hipIpcMemLazyEnablePeerAccess, which older headers define as 0.
constexpr unsigned kLazyEnablePeerAccess = 1;

struct Contents {
  uint64_t identity;
  size_t offset;
  pid_t exporter;
  int descriptor;
};
static_assert(sizeof(Contents) <= sizeof(hipIpcMemHandle_t));

Region *Open(const Contents &contents) {
  if (Region *region = FindOpened(contents.identity)) {
    region->opens++;
    return region;
  }
  const std::string path =
      "/proc/" + std::to_string(contents.exporter) + "/fd/" + std::to_string(contents.descriptor);
  const auto backing = Backing::Adopt(CurrentDevice(), open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!backing || backing->identity() != contents.identity) return nullptr;
  return MapRegion(Kind::kOpened, backing, backing->bytes());
}

}  // namespace

hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *handle, void *devPtr) {
  return Call([&] {
    const Region *region = FindRegion(devPtr);
    if (handle == nullptr || region == nullptr || region->kind != Kind::kDevice) {
      return hipErrorInvalidValue;
    }
    const Contents contents = {region->backing->identity(),
                               static_cast<size_t>(static_cast<char *>(devPtr) - region->base),
                               getpid(), region->backing->descriptor()};
    *handle = {};
    std::memcpy(handle, &contents, sizeof contents);
    return hipSuccess;
  });
}

hipError_t hipIpcOpenMemHandle(void **devPtr, hipIpcMemHandle_t handle, unsigned int flags) {
  return Call([&] {
    Contents contents{};
    std::memcpy(&contents, &handle, sizeof contents);
    if (devPtr == nullptr || flags != kLazyEnablePeerAccess || contents.exporter == 0) {
      return hipErrorInvalidValue;
    }
    if (contents.exporter == getpid()) return hipErrorInvalidContext;
    const Region *region = Open(contents);
    if (region == nullptr) return hipErrorInvalidDevicePointer;
    *devPtr = region->base + contents.offset;
    return hipSuccess;
  });
}

hipError_t hipIpcCloseMemHandle(void *devPtr) {
  return Call([&] {
    if (const Region *region = FindRegion(devPtr)) AwaitDevice(region->device);
    Region *region = FindRegion(devPtr);
    if (region == nullptr || region->kind != Kind::kOpened) return hipErrorInvalidValue;
    if (--region->opens == 0) RemoveRegion(*region);
    return hipSuccess;
  });
}
