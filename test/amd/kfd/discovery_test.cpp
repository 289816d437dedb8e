// What the library finds out about a node, and which ranks it admits there.
#include <cstring>
#include <set>

#include "node.h"

extern "C" {
#include "comm/admission.h"
}

namespace {

// Both the generated node and the recorded one have these.
constexpr const char *kBuses[] = {"05", "27", "47", "65", "85", "a7", "c7", "e5"};

std::string BusId(int package, int function) {
  return std::string("0000:") + kBuses[package] + ":00." + std::to_string(function);
}

void ExpectLinks(const inventory &node, int device, const Mode &mode) {
  const inventory_item &item = node.items[device];
  ASSERT_EQ(item.link_count, node.count - 1);
  for (int i = 0; i < item.link_count; i++) {
    const inventory_link &link = item.links[i];
    const int between_packages = mode.per_package == 1 ? 15 : 41;
    EXPECT_EQ(link.peer, i < device ? i : i + 1);
    EXPECT_TRUE(link.is_xgmi);
    EXPECT_EQ(link.weight, node.items[link.peer].package == item.package ? 13 : between_packages);
  }
}

void ExpectMi300xNode(const Mode &mode) {
  const inventory &node = TakeInventory();
  EXPECT_EQ(node.backend, BACKEND_HIP);
  EXPECT_EQ(node.package_count, 8);
  ASSERT_EQ(node.count, mode.count);
  for (int device = 0; device < node.count; device++) {
    SCOPED_TRACE(device);
    const inventory_item &item = node.items[device];
    const int package = device / mode.per_package;
    const int function = device % mode.per_package;
    EXPECT_EQ(item.partition.bus_id, BusId(package, function));
    EXPECT_EQ(item.partition.mode, mode.mode);
    EXPECT_EQ(item.partition.numa_node, package / 4);
    EXPECT_EQ(item.package, package);
    EXPECT_STREQ(item.name, "AMD Instinct MI300X");
    EXPECT_STREQ(item.architecture, "gfx942");
    EXPECT_TRUE(item.has_fnuz_fp8);
    EXPECT_EQ(item.units, mode.units);
    EXPECT_EQ(item.xccs, 8 / mode.per_package);
    EXPECT_EQ(item.host_engines, 2);
    EXPECT_EQ(item.xgmi_engines, mode.xgmi_engines);
    EXPECT_EQ(item.slots_per_engine, 8);
    EXPECT_EQ(item.render_minor, 128 + 8 * package + function);
    ExpectLinks(node, device, mode);
  }
}

TEST_P(EachMode, IsDiscovered) {
  RunInChild([] { ExpectMi300xNode(GetParam()); });
}

// A dump has no PCI attributes, so here the mode and the NUMA node come from HSA alone.
TEST_F(StandInNode, RecordedCpxNodeIsDiscovered) {
  const char *dump = getenv("KFD_TEST_CPX_DUMP");
  if (dump == nullptr) GTEST_SKIP() << "KFD_TEST_CPX_DUMP names no topology directory";
  Set("KFD_STAND_IN_TOPOLOGY", dump);
  RunInChild([] { ExpectMi300xNode(kModes[3]); });
}

// ROCr 6.3 only starts if it takes gfx950 for a GPU that it knows.
TEST_F(StandInNode, Mi355xHasOcpFp8) {
  Set("KFD_STAND_IN_GPU", "mi355x");
  Set("KFD_STAND_IN_MODE", "DPX");
  Set("HSA_OVERRIDE_GFX_VERSION", "9.4.2");
  RunInChild([] {
    const inventory_item &item = TakeInventory().items[3];
    EXPECT_STREQ(item.architecture, "gfx950");
    EXPECT_FALSE(item.has_fnuz_fp8);
    EXPECT_EQ(item.units, 128);
    EXPECT_EQ(item.partition.mode, MODE_DPX);
  });
}

// Takes the numbers that the partitions have when all are visible.
void ExpectVisibleCpx(const std::vector<int> &expected) {
  RunInChild([&] {
    const inventory &node = TakeInventory();
    ASSERT_EQ(node.count, static_cast<int>(expected.size()));
    for (int i = 0; i < node.count; i++) {
      const inventory_item &item = node.items[i];
      EXPECT_EQ(item.partition.bus_id, BusId(expected[i] / 8, expected[i] % 8));
      EXPECT_EQ(item.render_minor, 128 + expected[i]);
      EXPECT_EQ(item.partition.mode, MODE_CPX);
      EXPECT_EQ(item.partition.numa_node, expected[i] / 32);
      EXPECT_EQ(item.link_count, node.count - 1);
    }
  });
}

TEST_F(StandInNode, VisibleDevicesVariablesAreHonoured) {
  Set("CUDA_VISIBLE_DEVICES", "62,1");
  ExpectVisibleCpx({62, 1});
  unsetenv("CUDA_VISIBLE_DEVICES");
  Set("ROCR_VISIBLE_DEVICES", "43,3,10");
  ExpectVisibleCpx({43, 3, 10});
  Set("HIP_VISIBLE_DEVICES", "2,0");
  ExpectVisibleCpx({10, 43});
}

// There HSA numbers the nodes differently from the driver.
TEST_F(StandInNode, AContainerWithSomePartitionsIsDiscovered) {
  Set("KFD_STAND_IN_DENIED", "60");
  ExpectVisibleCpx({60, 61, 62});
}

ncclResult_t Admit(const std::vector<partition> &partitions, shape *decided) {
  std::vector<rank_record> records(partitions.size());
  for (size_t rank = 0; rank < records.size(); rank++) {
    records[rank].partition = partitions[rank];
    records[rank].backend = BACKEND_HIP;
    records[rank].scheduler = 1;
  }
  return admission_decide(records.data(), static_cast<int>(records.size()), decided);
}

TEST_P(EachMode, PartitionsShareAUuidAndAreAllAdmitted) {
  RunInChild([] {
    const std::vector<partition> all = Identify();
    const size_t per_package = GetParam().per_package;
    std::set<int> hive_places;
    for (size_t a = 0; a < all.size(); a++) {
      hive_places.insert(all[a].hive_place);
      for (size_t b = 0; b < a; b++) {
        const bool one_package = a / per_package == b / per_package;
        ASSERT_EQ(std::memcmp(all[a].uuid, all[b].uuid, UUID_BYTES) == 0, one_package);
        ASSERT_EQ(partitions_share_package(&all[a], &all[b]), one_package);
        ASSERT_EQ(all[a].hive_place == all[b].hive_place, one_package);
        ASSERT_NE(all[a].gpu_id, all[b].gpu_id);
      }
    }
    EXPECT_EQ(hive_places, std::set({0, 1, 2, 3, 4, 5, 6, 7}));
    shape decided{};
    EXPECT_EQ(Admit(all, &decided), ncclSuccess);
    EXPECT_FALSE(decided.one_package);
  });
}

TEST_P(EachMode, TwoRanksOnOnePartitionAreRefused) {
  RunInChild([] {
    const std::vector<partition> ranks = Identify({5, 4, 5});
    shape decided{};
    EXPECT_EQ(Admit(ranks, &decided), ncclInvalidUsage);
    EXPECT_CONTAINS(error_text_of_thread(), ranks[0].bus_id);
  });
}

TEST_F(StandInNode, CpxPartitionsWithUuidsOfTheirOwnStillShareAPackage) {
  RunInChild([] {
    std::vector<partition> ranks = Identify({8, 9});
    ranks[1].uuid[0] ^= 1;
    shape decided{};
    EXPECT_EQ(Admit(ranks, &decided), ncclSuccess);
    EXPECT_TRUE(decided.one_package);
  });
}

}  // namespace
