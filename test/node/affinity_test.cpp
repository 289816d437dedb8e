// Which CPUs a helper gets, on machines that hwloc makes up.
#include <algorithm>
#include <filesystem>
#include <map>
#include <numeric>
#include <random>

#include "cpus.h"
#include "support/sandbox.h"

namespace {

constexpr int kAnyNode = -1;

class Machine {
 public:
  Machine() = default;
  explicit Machine(const std::string &description, const char *variable = "HWLOC_SYNTHETIC") {
    Set(variable, description);
    map_ = numa_map_load();
    unsetenv(variable);
  }
  Machine(const Machine &) = delete;
  Machine &operator=(const Machine &) = delete;
  ~Machine() { numa_map_free(&map_); }

  Cpus HelperOf(const Cpus &creator, int near_node = kAnyNode) const {
    hwloc_cpuset_t bits = hwloc_bitmap_alloc();
    for (const int cpu : creator) hwloc_bitmap_set(bits, cpu);
    affinity_widen(&map_, near_node, bits);
    Cpus helper;
    for (int cpu = -1; (cpu = hwloc_bitmap_next(bits, cpu)) >= 0;) helper.insert(cpu);
    hwloc_bitmap_free(bits);
    return helper;
  }

 private:
  numa_map map_ = {};
};

Cpus Range(int first, int last) {
  Cpus cpus;
  for (int cpu = first; cpu <= last; cpu++) cpus.insert(cpu);
  return cpus;
}

Cpus operator|(Cpus a, const Cpus &b) {
  a.insert(b.begin(), b.end());
  return a;
}

class TwoSockets : public testing::Test {
 protected:
  const Cpus node0_ = Range(0, 55) | Range(112, 167);
  const Cpus node1_ = Range(56, 111) | Range(168, 223);
  const Machine machine_{SyntheticMachine({{0, node0_}, {1, node1_}})};
};

TEST_F(TwoSockets, HelperGetsEveryNodeOfItsCreator) {
  EXPECT_EQ(machine_.HelperOf({2, 3}), node0_);
  EXPECT_EQ(machine_.HelperOf({60}), node1_);
  EXPECT_EQ(machine_.HelperOf({2, 60}), Range(0, 223));
}

TEST_F(TwoSockets, PartitionsNodeNarrowsOnlyIfItIsAmongThem) {
  EXPECT_EQ(machine_.HelperOf({2, 60}, 0), node0_);
  EXPECT_EQ(machine_.HelperOf({2, 60}, 1), node1_);
  EXPECT_EQ(machine_.HelperOf({2, 3}, 1), node0_);
  EXPECT_EQ(machine_.HelperOf({2, 60}, 7), Range(0, 223));
}

TEST(Affinity, WithoutNumaInformationHelperGetsAllCpus) {
  EXPECT_EQ(Machine("core:4 pu:2").HelperOf({3}), Range(0, 7));
  EXPECT_EQ(Machine("core:4 pu:2").HelperOf({3}, 1), Range(0, 7));
  EXPECT_EQ(Machine().HelperOf({3}, 0), Range(0, AFFINITY_MAX_CPUS - 1));
}

TEST(Affinity, NodeOfPlainMemoryWidensNothing) {
  EXPECT_EQ(Machine("[numa] package:2 [numa] pu:4").HelperOf({5}), Range(4, 7));
}

TEST(Affinity, CpusBeyondTheUsualMaskCount) {
  const Machine machine("numa:2 pu:600");
  EXPECT_EQ(machine.HelperOf({1100}), Range(600, 1199));
}

// Two packages of four CPUs, as Linux shows them.
class FromSysfs : public Sandbox {
 protected:
  void SetUp() override {
    Sandbox::SetUp();
    Write("cpu/online", "0-7");
    for (int cpu = 0; cpu < 8; cpu++) {
      const std::string topology = "cpu/cpu" + std::to_string(cpu) + "/topology/";
      Write(topology + "package_cpus", cpu < 4 ? "0f" : "f0");
      Write(topology + "core_cpus", std::to_string(1 << (cpu % 4)) + (cpu < 4 ? "" : "0"));
    }
  }

  static void Write(const std::string &name, const std::string &line) {
    const std::filesystem::path path = "sys/devices/system/" + name;
    std::filesystem::create_directories(path.parent_path());
    WriteFile(path, line + "\n");
  }
};

TEST_F(FromSysfs, NodesCanBePartsOfAPackageOrHaveNoCpus) {
  int node = 0;
  for (const char *cpus : {"03", "0c", "30", "c0", "00"})
    Write("node/node" + std::to_string(node++) + "/cpumap", cpus);
  Write("node/online", "0-4");
  const Machine machine(".", "HWLOC_FSROOT");
  EXPECT_EQ(machine.HelperOf({2}), Range(2, 3));
  EXPECT_EQ(machine.HelperOf({2, 7}, 4), Range(2, 3) | Range(6, 7));
  EXPECT_EQ(machine.HelperOf({2, 7}, 3), Range(6, 7));
}

TEST_F(FromSysfs, KernelWithoutNumaGivesAllCpus) {
  EXPECT_EQ(Machine(".", "HWLOC_FSROOT").HelperOf({2}), Range(0, 7));
}

// Both CPUs and nodes are numbered in no order, and the nodes' numbers have gaps.
Nodes RandomNodes(std::mt19937 &random) {
  const size_t count = 1 + (random() % 8);
  std::vector<int> cpus(count * (1 + (random() % 24)));
  std::iota(cpus.begin(), cpus.end(), 0);
  std::shuffle(cpus.begin(), cpus.end(), random);
  Nodes nodes;
  for (size_t i = 0; i < cpus.size(); i++) nodes[static_cast<int>(i % count) * 3].insert(cpus[i]);
  return nodes;
}

void CheckRandomCreator(const Nodes &nodes, const Machine &machine, std::mt19937 &random) {
  Cpus creator;
  Cpus expected;
  std::set<int> touched;
  for (size_t pins = 1 + (random() % 4); pins > 0; pins--) {
    const auto &[index, cpus] =
        *std::next(nodes.begin(), static_cast<int>(random() % nodes.size()));
    creator.insert(*std::next(cpus.begin(), static_cast<int>(random() % cpus.size())));
    expected = expected | cpus;
    touched.insert(index);
  }
  const int near_node = static_cast<int>(random() % (3 * nodes.size())) - 1;
  if (touched.count(near_node) != 0) expected = nodes.at(near_node);
  EXPECT_EQ(machine.HelperOf(creator, near_node), expected);
  // A helper's helper stays where it is.
  EXPECT_EQ(machine.HelperOf(expected), expected);
}

TEST(Affinity, RandomMachinesFollowTheRule) {
  for (unsigned seed = 0; seed < 60; seed++) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Nodes nodes = RandomNodes(random);
    const Machine machine(SyntheticMachine(nodes));
    for (int i = 0; i < 30; i++) CheckRandomCreator(nodes, machine, random);
  }
}

}  // namespace
