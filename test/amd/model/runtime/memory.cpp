// Allocations, host registration, copies and fills.
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "runtime/capture.h"
#include "runtime/devices.h"
#include "runtime/regions.h"

namespace {

using Kind = Region::Kind;

constexpr unsigned kMallocUncached = 3;              // older headers lack it
constexpr unsigned kCopyWithoutComputeUnits = 1024;  // likewise
constexpr unsigned char kStaleByte = 0xa5;

hipError_t Allocate(int device, void **pointer, size_t bytes) {
  if (pointer == nullptr) return hipErrorInvalidValue;
  *pointer = nullptr;
  if (bytes == 0) return hipSuccess;
  const Region *region = MapRegion(Kind::kDevice, Backing::Create(device, bytes), bytes);
  if (region == nullptr) return hipErrorOutOfMemory;
  // New memory is not zeroed. Spoiling all of it would take up every page.
  std::memset(region->base, kStaleByte, std::min(bytes, kPageBytes));
  *pointer = region->base;
  return hipSuccess;
}

// Real frees wait for all streams of the memory's device.
hipError_t Free(void *base, Kind kind, hipError_t if_unknown) {
  return Call([&] {
    if (CaptureObjectsToThisThread()) return hipErrorStreamCaptureUnsupported;
    if (base == nullptr) return kind == Kind::kRegistered ? hipErrorInvalidValue : hipSuccess;
    if (const Region *region = FindRegion(base, kind)) AwaitDevice(region->device);
    const Region *region = FindRegion(base, kind);
    if (region == nullptr) return if_unknown;
    RemoveRegion(*region);
    return hipSuccess;
  });
}

bool IsPageable(const void *address) {
  return FindRegion(address) == nullptr;
}

bool IsValidSide(const void *address, size_t bytes) {
  return address != nullptr && (IsPageable(address) || Reaches(kAnyDevice, address, bytes));
}

// The runtime's own SDMA queue takes copies in the order of submission, and waits in each for the
// stream's earlier work. A device has one here, and graphs do not use it.
hipError_t SubmitToEngine(ihipStream_t &stream, Work work) {
  if (stream.capture) return stream.Submit(std::move(work));
  TaskRef &tail = Lasting<std::map<int, TaskRef>>()[stream.device];
  tail = stream.Enqueue(std::move(work), {tail});
  return hipSuccess;
}

// Whole pages of device memory are zeroed by giving them back.
void Fill(char *to, int value, size_t bytes) {
  const size_t whole = bytes / kPageBytes * kPageBytes;
  const size_t zeroed = value == 0 && madvise(to, whole, MADV_REMOVE) == 0 ? whole : 0;
  std::memset(to + zeroed, value, bytes - zeroed);
}

}  // namespace

hipError_t hipMalloc(void **ptr, size_t size) {
  return Call([&] {
    if (CaptureObjectsToThisThread()) return hipErrorStreamCaptureUnsupported;
    return Allocate(CurrentDevice(), ptr, size);
  });
}

hipError_t hipExtMallocWithFlags(void **ptr, size_t sizeBytes, unsigned int flags) {
  return Call([&] {
    const bool known = flags <= hipDeviceMallocFinegrained || flags == kMallocUncached;
    return known ? Allocate(CurrentDevice(), ptr, sizeBytes) : hipErrorInvalidValue;
  });
}

hipError_t hipMallocAsync(void **dev_ptr, size_t size, hipStream_t stream) {
  return CallOnStream(stream, [&](const ihipStream_t &found) {
    return found.capture ? hipErrorNotSupported : Allocate(found.device, dev_ptr, size);
  });
}

hipError_t hipFree(void *ptr) {
  return Free(ptr, Kind::kDevice, hipErrorInvalidValue);
}

hipError_t hipFreeAsync(void *dev_ptr, hipStream_t stream) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (found.capture) return hipErrorNotSupported;
    if (FindRegion(dev_ptr, Kind::kDevice) == nullptr) return hipErrorInvalidValue;
    return found.Submit([dev_ptr] {
      const std::scoped_lock lock(HipMutex());
      const Region *region = FindRegion(dev_ptr, Kind::kDevice);
      if (region == nullptr) Crash("memory was freed twice");
      RemoveRegion(*region);
    });
  });
}

hipError_t hipHostMalloc(void **ptr, size_t size, unsigned int /*flags*/) {
  return Call([&] {
    if (CaptureObjectsToThisThread()) return hipErrorStreamCaptureUnsupported;
    if (ptr == nullptr) return hipErrorInvalidValue;
    *ptr = nullptr;
    if (size == 0) return hipSuccess;
    void *base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) return hipErrorOutOfMemory;
    *ptr = AddRegion({Kind::kPinned, static_cast<char *>(base), size, CurrentDevice()}).base;
    return hipSuccess;
  });
}

hipError_t hipHostFree(void *ptr) {
  return Free(ptr, Kind::kPinned, hipErrorInvalidValue);
}

hipError_t hipHostRegister(void *hostPtr, size_t sizeBytes, unsigned int flags) {
  return Call([&] {
    if (CaptureObjectsToThisThread()) return hipErrorStreamCaptureUnsupported;
    if (hostPtr == nullptr || sizeBytes == 0 || flags > 15 || !IsPageable(hostPtr)) {
      return hipErrorInvalidValue;
    }
    AddRegion({Kind::kRegistered, static_cast<char *>(hostPtr), sizeBytes, CurrentDevice()});
    return hipSuccess;
  });
}

hipError_t hipHostUnregister(void *hostPtr) {
  return Free(hostPtr, Kind::kRegistered, hipErrorHostMemoryNotRegistered);
}

hipError_t hipHostGetDevicePointer(void **devPtr, void *hstPtr, unsigned int flags) {
  return Call([&] {
    if (devPtr == nullptr || flags != 0 || IsPageable(hstPtr)) return hipErrorInvalidValue;
    *devPtr = hstPtr;
    return hipSuccess;
  });
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t *pbase, size_t *psize, hipDeviceptr_t dptr) {
  return Call([&] {
    const Region *region = FindRegion(dptr);
    if (region == nullptr) return hipErrorNotFound;
    *pbase = region->base;
    *psize = region->bytes;
    return hipSuccess;
  });
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) {
  return Call([&] {
    *free = kDeviceBytes - std::min(kDeviceBytes, BytesInUse(CurrentDevice()));
    *total = kDeviceBytes;
    return hipSuccess;
  });
}

hipError_t hipMemcpyAsync(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind,
                          hipStream_t stream) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (sizeBytes == 0) return hipSuccess;
    const bool by_engine = static_cast<unsigned>(kind) == kCopyWithoutComputeUnits;
    if (!by_engine && kind > hipMemcpyDefault) return hipErrorInvalidMemcpyDirection;
    if (!IsValidSide(dst, sizeBytes) || !IsValidSide(src, sizeBytes)) return hipErrorInvalidValue;
    const Work copy = [=] { std::memmove(dst, src, sizeBytes); };
    const hipError_t error = by_engine ? SubmitToEngine(found, copy) : found.Submit(copy);
    if (!found.capture && (IsPageable(dst) || IsPageable(src))) Await({found.tail});
    return error;
  });
}

hipError_t hipMemsetAsync(void *dst, int value, size_t sizeBytes, hipStream_t stream) {
  return CallOnStream(stream, [&](ihipStream_t &found) {
    if (!Reaches(kAnyDevice, dst, sizeBytes)) return hipErrorInvalidValue;
    return found.Submit([=] { Fill(static_cast<char *>(dst), value, sizeBytes); });
  });
}
