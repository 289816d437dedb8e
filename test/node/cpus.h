// Sets of CPUs, and machines made of them.
#ifndef PARTCCL_TEST_NODE_CPUS_H
#define PARTCCL_TEST_NODE_CPUS_H

#include <hwloc.h>

#include <map>
#include <set>
#include <string>

extern "C" {
#include "core/affinity.h"
}

using Cpus = std::set<int>;
using Nodes = std::map<int, Cpus>;  // by index, and all of one size

// A value for HWLOC_SYNTHETIC.
inline std::string SyntheticMachine(const Nodes &nodes) {
  std::string node_indexes;
  std::string cpu_indexes;
  for (const auto &[index, cpus] : nodes) {
    node_indexes += "," + std::to_string(index);
    for (const int cpu : cpus) cpu_indexes += "," + std::to_string(cpu);
  }
  return "numa:" + std::to_string(nodes.size()) + "(indexes=" + node_indexes.substr(1) +
         ") pu:" + std::to_string(nodes.begin()->second.size()) +
         "(indexes=" + cpu_indexes.substr(1) + ")";
}

#endif
