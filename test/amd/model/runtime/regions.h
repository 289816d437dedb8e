// The memory that devices know, and which of them may reach it. Callers hold HipMutex().
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_REGIONS_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_REGIONS_H

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>

constexpr size_t kPageBytes = 4096;
constexpr size_t kMostDevices = 64;

// Device memory is a file in memory, so that other processes can map it and unused pages are free.
class Backing {
 public:
  // NULL if there is no room.
  static std::shared_ptr<Backing> Create(int device, size_t bytes);
  // Takes over the descriptor. NULL if it is none.
  static std::shared_ptr<Backing> Adopt(int device, int descriptor);

  Backing(int device, int descriptor, size_t bytes, uint64_t identity);
  ~Backing();
  Backing(const Backing &) = delete;
  Backing &operator=(const Backing &) = delete;

  int device() const { return device_; }
  int descriptor() const { return descriptor_; }
  size_t bytes() const { return bytes_; }
  uint64_t identity() const { return identity_; }

 private:
  int device_;
  int descriptor_;
  size_t bytes_;
  uint64_t identity_;  // the same in every process
};

struct Region {
  enum class Kind : uint8_t { kDevice, kPinned, kRegistered, kOpened, kVirtual };

  Kind kind;
  char *base;
  size_t bytes;
  int device;
  std::shared_ptr<Backing> backing = nullptr;  // none for host memory
  std::bitset<kMostDevices> granted = 0;       // the devices that may reach virtual memory
  int opens = 1;
};

constexpr size_t kDeviceBytes = size_t{24} << 30U;

// Counts what this process holds, imports included.
size_t BytesInUse(int device);

// Maps a backing, as a new region. NULL on failure.
Region *MapRegion(Region::Kind kind, const std::shared_ptr<Backing> &backing, size_t bytes);
Region &AddRegion(const Region &region);
// Takes the region's addresses away, so that a late access faults.
void RemoveRegion(const Region &region);
// The region that holds an address, or NULL.
Region *FindRegion(const void *address);
Region *FindRegion(const void *base, Region::Kind kind);
Region *FindOpened(uint64_t identity);

constexpr int kAnyDevice = -1;
// Whether regions cover all of a range, and the device has access to them.
bool Reaches(int device, const void *address, size_t bytes);

#endif
