#include "node.h"

#include <cstring>
#include <numeric>

void StandInNode::SetUp() {
  Sandbox::SetUp();
  for (const char *name : {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",
                           "HSA_OVERRIDE_GFX_VERSION"}) {
    unsetenv(name);
  }
  for (const char *name : {"MODE", "PACKAGES", "GPU", "DRIVER", "DENIED", "REFUSE", "TOPOLOGY"}) {
    unsetenv((std::string("KFD_STAND_IN_") + name).c_str());
  }
  Set("KFD_STAND_IN_SLOTS", "slots");
}

void EachMode::SetUp() {
  StandInNode::SetUp();
  Set("KFD_STAND_IN_MODE", GetParam().name);
}

INSTANTIATE_TEST_SUITE_P(Node, EachMode, testing::ValuesIn(kModes),
                         testing::PrintToStringParamName());

const inventory &TakeInventory() {
  static inventory taken;
  const config loaded = LoadedConfig();
  if (inventory_take(&loaded, &taken) != ncclSuccess) abort();
  return taken;
}

// Opening a device would load the kernels, which takes a GPU.
std::vector<partition> Identify(std::vector<int> devices) {
  const config loaded = LoadedConfig();
  device unopened{};
  int count = 0;
  if (backend_choose(BACKEND_AUTO, &unopened.backend) != ncclSuccess) abort();
  EXPECT_EQ(unopened.backend->count_devices(&count), ncclSuccess);
  if (devices.empty()) {
    devices.resize(count);
    std::iota(devices.begin(), devices.end(), 0);
  }
  std::vector<partition> partitions(devices.size());
  for (size_t rank = 0; rank < devices.size(); rank++) {
    device_label label{};
    EXPECT_EQ(unopened.backend->read_label(devices[rank], &label), ncclSuccess);
    std::memcpy(unopened.uuid, label.uuid, sizeof label.uuid);
    std::memcpy(unopened.bus_id, label.bus_id, sizeof label.bus_id);
    partition_identify(&loaded, &unopened, rank + 1, 0, &partitions[rank]);
  }
  return partitions;
}
