// Virtual memory management, as HIP 6.3 does it.
#include "runtime/virtual_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <map>
#include <utility>

#include "runtime/devices.h"
#include "runtime/regions.h"

struct ihipMemGenericAllocationHandle : Handle<ihipMemGenericAllocationHandle> {
  ihipMemGenericAllocationHandle(std::shared_ptr<Backing> memory, hipMemAllocationHandleType type)
      : backing(std::move(memory)), handle_type(type) {}

  std::shared_ptr<Backing> backing;
  hipMemAllocationHandleType handle_type;
  int references = 1;  // the creator's, and one for each mapping
};

namespace {

using Kind = Region::Kind;
using Allocation = ihipMemGenericAllocationHandle;
using Reservations = std::map<char *, size_t>;

AllocationProperties Read(const hipMemAllocationProp *properties) {
  AllocationProperties read{};
  if (properties != nullptr) std::memcpy(&read, properties, offsetof(AllocationProperties, flags));
  return read;
}

bool IsValid(const hipMemLocation &location) {
  return location.type == hipMemLocationTypeDevice && IsDevice(location.id);
}

bool IsValid(const AllocationProperties &properties) {
  return properties.type == hipMemAllocationTypePinned && IsValid(properties.location);
}

// Real HIP takes any handle on trust.
Allocation &Checked(Allocation *handle) {
  if (!Allocation::IsLive(handle)) Crash("a handle of virtual memory was used after its release");
  return *handle;
}

void Release(Allocation *handle) {
  if (--Checked(handle).references == 0) delete handle;
}

Allocation *AllocationOf(const Region &region) {
  for (Allocation *allocation : Allocation::All()) {
    if (allocation->backing == region.backing) return allocation;
  }
  Crash("a handle of virtual memory was released more often than it was held");
}

bool IsReserved(char *base, size_t bytes) {
  auto &reservations = Lasting<Reservations>();
  const auto next = reservations.upper_bound(base);
  if (next == reservations.begin()) return false;
  const auto &[start, size] = *std::prev(next);
  return base + bytes <= start + size;
}

bool IsUnmapped(const char *base, size_t bytes) {
  for (size_t at = 0; at < bytes; at += kPageBytes) {
    if (FindRegion(base + at) != nullptr) return false;
  }
  return true;
}

// The mappings that make up a range exactly; none if they do not.
std::vector<Region *> MappingsOf(void *base, size_t bytes) {
  std::vector<Region *> regions;
  size_t covered = 0;
  while (covered < bytes) {
    Region *region = FindRegion(static_cast<char *>(base) + covered, Kind::kVirtual);
    if (region == nullptr) break;
    regions.push_back(region);
    covered += region->bytes;
  }
  return covered == bytes ? regions : std::vector<Region *>();
}

char *Reserve(size_t bytes, size_t alignment) {
  void *start = mmap(nullptr, bytes + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(start) % alignment;
  char *base = static_cast<char *>(start) + lead;
  munmap(start, lead);
  munmap(base + bytes, alignment - lead);
  Lasting<Reservations>()[base] = bytes;
  return base;
}

}  // namespace

hipError_t hipMemGetAllocationGranularity(size_t *granularity, const hipMemAllocationProp *prop,
                                          hipMemAllocationGranularity_flags /*option*/) {
  return Call([&] {
    if (granularity == nullptr || !IsValid(Read(prop))) return hipErrorInvalidValue;
    *granularity = kPageBytes;
    return hipSuccess;
  });
}

hipError_t hipMemCreate(hipMemGenericAllocationHandle_t *handle, size_t size,
                        const hipMemAllocationProp *prop, unsigned long long flags) {
  return Call([&] {
    const AllocationProperties properties = Read(prop);
    if (handle == nullptr || size == 0 || size % kPageBytes != 0 || flags != 0 ||
        !IsValid(properties)) {
      return hipErrorInvalidValue;
    }
    if (properties.handle_type > hipMemHandleTypePosixFileDescriptor) return hipErrorNotSupported;
    const auto backing = Backing::Create(properties.location.id, size);
    if (!backing) return hipErrorOutOfMemory;
    *handle = new Allocation(backing, properties.handle_type);
    return hipSuccess;
  });
}

hipError_t hipMemRelease(hipMemGenericAllocationHandle_t handle) {
  return Call([&] {
    if (handle == nullptr) return hipErrorInvalidValue;
    Release(handle);
    return hipSuccess;
  });
}

// It adds no reference, and does not check what kind of memory it was given.
hipError_t hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t *handle, void *addr) {
  return Call([&] {
    const Region *region = FindRegion(addr);
    if (handle == nullptr || region == nullptr) return hipErrorInvalidValue;
    if (region->kind != Kind::kVirtual) Crash("hipMemRetainAllocationHandle needs virtual memory");
    *handle = AllocationOf(*region);
    return hipSuccess;
  });
}

hipError_t hipMemGetAllocationPropertiesFromHandle(hipMemAllocationProp *prop,
                                                   hipMemGenericAllocationHandle_t handle) {
  return Call([&] {
    if (prop == nullptr || handle == nullptr) return hipErrorInvalidValue;
    const AllocationProperties properties = {hipMemAllocationTypePinned,
                                             Checked(handle).handle_type,
                                             {hipMemLocationTypeDevice, handle->backing->device()},
                                             nullptr,
                                             0};
    std::memcpy(prop, &properties, sizeof properties);
    return hipSuccess;
  });
}

hipError_t hipMemExportToShareableHandle(void *shareableHandle,
                                         hipMemGenericAllocationHandle_t handle,
                                         hipMemAllocationHandleType handleType,
                                         unsigned long long flags) {
  return Call([&] {
    if (handle == nullptr || flags != 0 || handleType != hipMemHandleTypePosixFileDescriptor ||
        Checked(handle).handle_type != handleType) {
      return hipErrorInvalidValue;
    }
    *static_cast<int *>(shareableHandle) = fcntl(handle->backing->descriptor(), F_DUPFD_CLOEXEC, 0);
    return hipSuccess;
  });
}

// `osHandle` points to the descriptor, which stays the caller's.
hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t *handle, void *osHandle,
                                           hipMemAllocationHandleType shHandleType) {
  return Call([&] {
    if (handle == nullptr || osHandle == nullptr) return hipErrorInvalidValue;
    const auto backing =
        Backing::Adopt(CurrentDevice(), fcntl(*static_cast<int *>(osHandle), F_DUPFD_CLOEXEC, 0));
    if (!backing) return hipErrorInvalidValue;
    *handle = new Allocation(backing, shHandleType);
    return hipSuccess;
  });
}

hipError_t hipMemAddressReserve(void **ptr, size_t size, size_t alignment, void * /*addr*/,
                                unsigned long long flags) {
  return Call([&] {
    if (ptr == nullptr || flags != 0) return hipErrorInvalidValue;
    const bool valid = size != 0 && size % kPageBytes == 0 && (alignment & (alignment - 1)) == 0;
    *ptr = valid ? Reserve(size, std::max(alignment, kPageBytes)) : nullptr;
    return *ptr != nullptr ? hipSuccess : hipErrorOutOfMemory;
  });
}

hipError_t hipMemAddressFree(void *devPtr, size_t size) {
  return Call([&] {
    auto &reservations = Lasting<Reservations>();
    const auto found = reservations.find(static_cast<char *>(devPtr));
    if (found == reservations.end() || found->second != size || !IsUnmapped(found->first, size)) {
      return hipErrorInvalidValue;
    }
    munmap(devPtr, size);
    reservations.erase(found);
    return hipSuccess;
  });
}

// Nothing reaches the memory before hipMemSetAccess.
hipError_t hipMemMap(void *ptr, size_t size, size_t offset, hipMemGenericAllocationHandle_t handle,
                     unsigned long long flags) {
  return Call([&] {
    char *base = static_cast<char *>(ptr);
    if (handle == nullptr || offset != 0 || flags != 0 || size > Checked(handle).backing->bytes() ||
        !IsReserved(base, size) || !IsUnmapped(base, size) ||
        mmap(base, size, PROT_NONE, MAP_SHARED | MAP_FIXED, handle->backing->descriptor(), 0) ==
            MAP_FAILED) {
      return hipErrorInvalidValue;
    }
    handle->references++;
    AddRegion({Kind::kVirtual, base, size, handle->backing->device(), handle->backing});
    return hipSuccess;
  });
}

// It takes one whole mapping, and waits for no stream.
hipError_t hipMemUnmap(void *ptr, size_t size) {
  return Call([&] {
    const Region *region = FindRegion(ptr, Kind::kVirtual);
    if (region == nullptr || region->bytes != size) return hipErrorInvalidValue;
    Release(AllocationOf(*region));
    RemoveRegion(*region);
    return hipSuccess;
  });
}

hipError_t hipMemSetAccess(void *ptr, size_t size, const hipMemAccessDesc *desc, size_t count) {
  return Call([&] {
    const std::vector<Region *> regions = MappingsOf(ptr, size);
    if (regions.empty() || desc == nullptr || count == 0) return hipErrorInvalidValue;
    for (const hipMemAccessDesc *access = desc; access < desc + count; access++) {
      if (!IsValid(access->location)) return hipErrorInvalidValue;
      if (access->flags != hipMemAccessFlagsProtReadWrite) return hipErrorNotSupported;
      for (Region *region : regions) region->granted.set(access->location.id);
    }
    return mprotect(ptr, size, PROT_READ | PROT_WRITE) == 0 ? hipSuccess : hipErrorInvalidValue;
  });
}

hipError_t hipMemGetAccess(unsigned long long *flags, const hipMemLocation *location, void *ptr) {
  return Call([&] {
    const Region *region = FindRegion(ptr);
    if (flags == nullptr || location == nullptr || !IsValid(*location) || region == nullptr ||
        region->kind != Kind::kVirtual) {
      return hipErrorInvalidValue;
    }
    *flags = region->granted.test(location->id) ? hipMemAccessFlagsProtReadWrite
                                                : hipMemAccessFlagsProtNone;
    return hipSuccess;
  });
}
