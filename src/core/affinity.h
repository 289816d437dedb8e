// Which CPUs a helper thread gets.
#ifndef PARTCCL_CORE_AFFINITY_H
#define PARTCCL_CORE_AFFINITY_H

#include <hwloc.h>
#include <stdbool.h>

enum { AFFINITY_MAX_CPUS = 8192 };  // Linux's own limit

struct numa_node {
  int index;  // the operating system's
  hwloc_cpuset_t cpus;
};

// The NUMA nodes that have CPUs of their own, whatever the process's cpuset allows.
struct numa_map {
  struct numa_node *nodes;
  int count;  // 0 if nothing is known
};

// Asks hwloc, which also takes a made-up machine from HWLOC_SYNTHETIC or HWLOC_XMLFILE.
struct numa_map numa_map_load(void);
void numa_map_free(struct numa_map *map);
// Loaded at first use, and kept.
const struct numa_map *numa_map_of_host(void);

// Turns a creator's CPUs into its helper's. `near_node` is the index of the node to prefer, or -1.
void affinity_widen(const struct numa_map *map, int near_node, hwloc_cpuset_t cpus);
// Does that to the calling thread, and returns an errno value. The kernel leaves out the CPUs that
// the thread's cpuset forbids.
int affinity_widen_thread(const struct numa_map *map, int near_node);

#endif
