// The real HIP, ROCr and libhsakmt on a stand-in node. They start once, so each test is a child.
#ifndef PARTCCL_TEST_AMD_KFD_NODE_H
#define PARTCCL_TEST_AMD_KFD_NODE_H

#include <vector>

#include "support/sandbox.h"

extern "C" {
#include "topology/inventory.h"
}

// The numbers are those of an MI300X node.
struct Mode {
  const char *name;
  partition_mode mode;
  int per_package;
  int count;
  int units;
  int xgmi_engines;
  int reachable_slots_when_old;
  int slots;
};

inline void PrintTo(const Mode &mode, std::ostream *out) {
  *out << mode.name;
}

inline constexpr Mode kModes[] = {{"SPX", MODE_SPX, 1, 8, 304, 14, 96, 128},
                                  {"DPX", MODE_DPX, 2, 16, 152, 6, 48, 64},
                                  {"QPX", MODE_QPX, 4, 32, 76, 2, 24, 32},
                                  {"CPX", MODE_CPX, 8, 63, 38, 0, 12, 16}};

// KFD's number for the first GPU.
constexpr int kFirstGpuNode = 2;

class StandInNode : public Sandbox {
 protected:
  void SetUp() override;
};

// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest's way to add a parameter
class EachMode : public StandInNode, public testing::WithParamInterface<Mode> {
 protected:
  void SetUp() override;
};

// It lasts as long as the child.
const inventory &TakeInventory();
// As ranks on these devices would tell each other. All devices, if none is named.
std::vector<partition> Identify(std::vector<int> devices = {});

#endif
