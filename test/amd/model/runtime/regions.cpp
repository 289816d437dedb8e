#include "runtime/regions.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "runtime/call.h"
#include "runtime/devices.h"

namespace {

using Kind = Region::Kind;
using Regions = std::map<const char *, Region>;
using Usage = std::map<int, size_t>;

bool IsOpenTo(const Region &region, int device) {
  if (region.kind == Kind::kVirtual) {
    return device == kAnyDevice ? region.granted.any() : region.granted.test(device);
  }
  return region.kind != Kind::kDevice || device == kAnyDevice || device == region.device ||
         Devices()[device].enabled_peers.count(region.device) != 0;
}

}  // namespace

std::shared_ptr<Backing> Backing::Create(int device, size_t bytes) {
  if (bytes > kDeviceBytes || BytesInUse(device) + bytes > kDeviceBytes) return nullptr;
  const int descriptor = memfd_create("hip-model", MFD_CLOEXEC);
  if (descriptor < 0 || ftruncate(descriptor, static_cast<off_t>(bytes)) != 0) {
    Crash("the host cannot back a device allocation");
  }
  return Adopt(device, descriptor);
}

std::shared_ptr<Backing> Backing::Adopt(int device, int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return nullptr;
  return std::make_shared<Backing>(device, descriptor, status.st_size, status.st_ino);
}

Backing::Backing(int device, int descriptor, size_t bytes, uint64_t identity)
    : device_(device), descriptor_(descriptor), bytes_(bytes), identity_(identity) {
  Lasting<Usage>()[device_] += bytes_;
}

Backing::~Backing() {
  Lasting<Usage>()[device_] -= bytes_;
  close(descriptor_);
}

size_t BytesInUse(int device) {
  return Lasting<Usage>()[device];
}

Region *MapRegion(Kind kind, const std::shared_ptr<Backing> &backing, size_t bytes) {
  if (!backing) return nullptr;
  void *base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, backing->descriptor(), 0);
  if (base == MAP_FAILED) return nullptr;
  return &AddRegion({kind, static_cast<char *>(base), bytes, backing->device(), backing});
}

Region &AddRegion(const Region &region) {
  return Lasting<Regions>().insert_or_assign(region.base, region).first->second;
}

void RemoveRegion(const Region &region) {
  const char *base = region.base;
  if (region.kind == Kind::kVirtual) {
    // Its reservation keeps the addresses.
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (mmap(region.base, region.bytes, PROT_NONE, flags, -1, 0) == MAP_FAILED) {
      Crash("the host cannot unmap virtual memory");
    }
  } else if (region.kind != Kind::kRegistered) {
    munmap(region.base, region.bytes);
  }
  Lasting<Regions>().erase(base);
}

Region *FindRegion(const void *address) {
  auto &regions = Lasting<Regions>();
  const auto next = regions.upper_bound(static_cast<const char *>(address));
  if (next == regions.begin()) return nullptr;
  Region &region = std::prev(next)->second;
  return address < region.base + region.bytes ? &region : nullptr;
}

Region *FindRegion(const void *base, Kind kind) {
  Region *region = FindRegion(base);
  return region != nullptr && region->base == base && region->kind == kind ? region : nullptr;
}

Region *FindOpened(uint64_t identity) {
  for (auto &[base, region] : Lasting<Regions>()) {
    if (region.kind == Kind::kOpened && region.backing->identity() == identity) return &region;
  }
  return nullptr;
}

bool Reaches(int device, const void *address, size_t bytes) {
  const char *at = static_cast<const char *>(address);
  for (const char *end = at + bytes; at < end;) {
    const Region *region = FindRegion(at);
    if (region == nullptr || !IsOpenTo(*region, device)) return false;
    at = region->base + region->bytes;
    // Other allocations adjoin only by chance.
    if (at < end && region->kind != Kind::kVirtual) return false;
  }
  return true;
}
