// HIP's devices: the GPU agents of the real HSA runtime, less those that a variable hides.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_DEVICES_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_DEVICES_H

#include <array>
#include <cstdint>
#include <set>
#include <vector>

struct Device {
  std::array<char, 64> target;
  std::array<char, 64> uuid;  // "GPU-" and 16 digits
  uint32_t node;              // KFD's number
  uint32_t domain;
  uint32_t location;
  uint32_t compute_units;
  std::array<uint32_t, 4> cache_bytes;  // by level
  std::set<int> enabled_peers;
};

std::vector<Device> &Devices();
bool IsDevice(int ordinal);
int CurrentDevice();
// -1 if HIP does not show that node.
int DeviceOfNode(uint32_t node);

#endif
