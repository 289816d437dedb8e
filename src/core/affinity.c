#include "core/affinity.h"

#include <errno.h>
#include <hwloc/glibc-sched.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

static pthread_mutex_t host_mutex = PTHREAD_MUTEX_INITIALIZER;

// hwloc gives a node of plain memory, such as CXL, the CPUs of all the nodes next to it.
static bool has_own_cpus(hwloc_topology_t topology, hwloc_obj_t node) {
  hwloc_obj_t other = NULL;
  while ((other = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, other))) {
    if (hwloc_bitmap_intersects(other->cpuset, node->cpuset) &&
        !hwloc_bitmap_isincluded(node->cpuset, other->cpuset))
      return false;
  }
  return !hwloc_bitmap_iszero(node->cpuset);
}

static struct numa_map copy_nodes(hwloc_topology_t topology) {
  const int count = hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE);
  struct numa_map map = {count > 0 ? calloc(count, sizeof *map.nodes) : NULL, 0};
  for (int i = 0; map.nodes && i < count; i++) {
    hwloc_obj_t node = hwloc_get_obj_by_type(topology, HWLOC_OBJ_NUMANODE, i);
    hwloc_cpuset_t cpus = has_own_cpus(topology, node) ? hwloc_bitmap_dup(node->cpuset) : NULL;
    if (cpus) map.nodes[map.count++] = (struct numa_node){(int)node->os_index, cpus};
  }
  return map;
}

struct numa_map numa_map_load(void) {
  struct numa_map map = {NULL, 0};
  hwloc_topology_t topology;
  if (hwloc_topology_init(&topology) != 0) return map;
  // Packages and groups must stay, as a node has the CPUs of the one that it hangs from.
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  // This component would move the calling thread to each CPU in turn.
  hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  // A cpuset can change later, and can forbid a node's memory while allowing its CPUs.
  hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  if (hwloc_topology_load(topology) == 0) map = copy_nodes(topology);
  // A topology that is kept would keep hwloc's plugins mapped.
  hwloc_topology_destroy(topology);
  return map;
}

void numa_map_free(struct numa_map *map) {
  for (int i = 0; i < map->count; i++) hwloc_bitmap_free(map->nodes[i].cpus);
  free(map->nodes);
  *map = (struct numa_map){NULL, 0};
}

static void lock_host(void) {
  pthread_mutex_lock(&host_mutex);
}

static void unlock_host(void) {
  pthread_mutex_unlock(&host_mutex);
}

// A child must not inherit hwloc's own lock from a thread that is loading. Registering early makes
// fork take this lock after those under which threads are started.
__attribute__((constructor(102))) static void finish_loading_before_fork(void) {
  pthread_atfork(lock_host, unlock_host, unlock_host);
}

const struct numa_map *numa_map_of_host(void) {
  static struct numa_map host;
  static bool loaded;
  lock_host();
  if (!loaded) host = numa_map_load();
  loaded = true;
  unlock_host();
  return &host;
}

void affinity_widen(const struct numa_map *map, int near_node, hwloc_cpuset_t cpus) {
  hwloc_cpuset_t widened = hwloc_bitmap_alloc();
  if (!widened) return;
  for (int i = 0; i < map->count; i++) {
    const struct numa_node *node = &map->nodes[i];
    if (!hwloc_bitmap_intersects(node->cpus, cpus)) continue;
    if (node->index == near_node) {
      hwloc_bitmap_copy(widened, node->cpus);
      break;
    }
    hwloc_bitmap_or(widened, widened, node->cpus);
  }
  if (hwloc_bitmap_iszero(widened)) hwloc_bitmap_set_range(widened, 0, AFFINITY_MAX_CPUS - 1);
  hwloc_bitmap_copy(cpus, widened);
  hwloc_bitmap_free(widened);
}

int affinity_widen_thread(const struct numa_map *map, int near_node) {
  cpu_set_t mask[AFFINITY_MAX_CPUS / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof mask, mask) != 0) return errno;
  hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
  if (!cpus) return ENOMEM;
  // Neither conversion looks at its topology.
  hwloc_cpuset_from_glibc_sched_affinity(NULL, cpus, mask, sizeof mask);
  affinity_widen(map, near_node, cpus);
  hwloc_cpuset_to_glibc_sched_affinity(NULL, cpus, mask, sizeof mask);
  hwloc_bitmap_free(cpus);
  return sched_setaffinity(0, sizeof mask, mask) == 0 ? 0 : errno;
}
