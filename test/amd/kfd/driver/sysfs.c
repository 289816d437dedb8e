// A dump holds only the nodes' and io_links' properties, so the rest is generated for it too.
#include "sysfs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

#define PCI_DIRECTORY "/sys/bus/pci/devices/"

enum { FILE_BYTES = 4096, LINK_CPU = 1, LINK_PCIE = 2, LINK_XGMI = 11, CORES = 56 };

static bool is_gpu(int id) {
  return machine()->nodes[id].gpu_id != 0;
}

static bool has_io_link(int from, int to) {
  if (machine()->dump) {
    FILE *link = NULL;
    for (int i = 0; (link = open_in_dump("nodes/%d/io_links/%d/properties", from, i)); i++) {
      if (take_property(link, "node_to") == to) return true;
    }
    return false;
  }
  if (is_gpu(from) == is_gpu(to)) return true;
  return is_gpu(from) ? machine()->nodes[from].cpu == to : machine()->nodes[to].cpu == from;
}

// A GPU reaches the far CPU by an indirect link. Returns the number of links.
static int list_links(int from, bool indirect, int *targets) {
  int count = 0;
  for (int to = 0; to < machine()->node_count; to++) {
    const bool direct = is_gpu(from) == is_gpu(to) || has_io_link(from, to);
    if (to != from && direct != indirect) targets[count++] = to;
  }
  return count;
}

// As kfd_set_recommended_sdma_engines in Linux.
static int recommended_engines(const struct node *from, const struct node *to) {
  static const int best[8][8] = {{-1, 14, 12, 2, 4, 8, 10, 6}, {14, -1, 2, 10, 8, 4, 6, 12},
                                 {10, 2, -1, 12, 14, 6, 4, 8}, {2, 12, 10, -1, 6, 14, 8, 4},
                                 {4, 8, 14, 6, -1, 10, 12, 2}, {8, 4, 6, 14, 12, -1, 2, 10},
                                 {10, 6, 4, 8, 12, 2, -1, 14}, {6, 12, 8, 4, 2, 10, 14, -1}};
  if (!from->gpu_id || !to->gpu_id || from->xgmi_engines == 0) return 3;
  if (machine()->packages == 8 && from->xgmi_engines == 14) {
    return 1 << best[physical_id(from->package)][physical_id(to->package)];
  }
  return ((1 << from->xgmi_engines) - 1) << from->host_engines;
}

static int write_link(FILE *out, int from, int index, bool indirect) {
  int targets[MAX_NODES];
  if (index >= list_links(from, indirect, targets)) return ENOENT;
  const int to = targets[index];
  const struct node *nodes = machine()->nodes;
  int type = LINK_PCIE;
  int weight = indirect ? 52 : 20;
  int bandwidth = 64000;
  if (!is_gpu(from) && !is_gpu(to)) {
    type = LINK_CPU, weight = 32, bandwidth = 0;
  } else if (is_gpu(from) && is_gpu(to)) {
    type = LINK_XGMI, weight = 15;
    if (nodes[from].package == nodes[to].package) {
      weight = 13, bandwidth = 819200;
    } else if (nodes[from].xccs < 8) {
      weight = 41, bandwidth = 0;
    }
  }
  fprintf(out,
          "type %d\nnode_from %d\nnode_to %d\nweight %d\nmin_bandwidth %d\nmax_bandwidth %d\n"
          "recommended_sdma_engine_id_mask %d\nflags 1\n",
          type, from, to, weight, type == LINK_XGMI ? bandwidth : 0, bandwidth,
          recommended_engines(&nodes[from], &nodes[to]));
  return 0;
}

static void write_node(FILE *out, int id) {
  const struct node *node = &machine()->nodes[id];
  const struct product *product = machine()->product;
  int targets[MAX_NODES];
  fprintf(out, "mem_banks_count 1\ncaches_count 2\nio_links_count %d\np2p_links_count %d\n",
          list_links(id, false, targets), list_links(id, true, targets));
  if (!node->gpu_id) {
    fprintf(out, "cpu_cores_count %d\ncpu_core_id_base %d\nmax_engine_clk_ccompute 2750\n", CORES,
            id * CORES);
    return;
  }
  fprintf(out,
          "simd_count %d\narray_count %d\nnum_xcc %d\nsimd_id_base %u\nlocation_id %d\ndomain 0\n"
          "drm_render_minor %d\nnum_sdma_engines %d\nnum_sdma_xgmi_engines %d\nunique_id %llu\n",
          4 * product->units_per_xcc * node->xccs, 4 * node->xccs, node->xccs,
          0x80001000U + id * 512, node->location_id, node->render_minor, node->host_engines,
          node->xgmi_engines, 0xa1b2c3d4e5f60700ULL + node->package);
  fprintf(out, "device_id %d\ngfx_target_version %d\ncu_per_simd_array %d\nlds_size_in_kb %d\n",
          product->device_id, product->gfx_version, product->units_per_array, product->lds_kib);
  fprintf(out,
          "vendor_id 4098\nmax_waves_per_simd 8\nnum_gws 64\nwave_front_size 64\nsimd_per_cu 4\n"
          "simd_arrays_per_engine 1\nmax_slots_scratch_cu 32\nhive_id 7700\nnum_cp_queues 24\n"
          "num_sdma_queues_per_engine %d\nmax_engine_clk_fcompute 2100\nfw_version 177\n"
          "capability 2893521536\ndebug_prop 1511\nsdma_fw_version 24\n",
          SLOTS_PER_ENGINE);
}

static void write_memory_bank(FILE *out, const struct node *node) {
  const unsigned long long bytes = machine()->product->memory_bytes;
  fprintf(out, "heap_type %d\nsize_in_bytes %llu\nflags 0\nwidth 8192\nmem_clk_max 1300\n",
          node->gpu_id ? 1 : 0, node->gpu_id ? bytes / 8 * node->xccs : bytes);
}

static void write_cache(FILE *out, const struct node *node, int index) {
  fprintf(out, "processor_id_low 0\nlevel %d\nsize %d\ncache_line_size 128\ntype %d\n",
          index == 1 ? 2 : 1, index == 1 ? 4096 : 32, node->gpu_id ? 9 : 5);
}

// If *path starts with the prefix, passes over it.
static bool skip(const char **path, const char *prefix) {
  const bool found = strncmp(*path, prefix, strlen(prefix)) == 0;
  if (found) *path += strlen(prefix);
  return found;
}

// Passes over the number and the character after it.
static int take_number(const char **path, int base) {
  char *end = NULL;
  const int value = (int)strtol(*path, &end, base);
  *path = *end ? end + 1 : end;
  return value;
}

static int write_node_file(FILE *out, const char *path) {
  const int id = take_number(&path, 10);
  if (id >= machine()->node_count) return ENOENT;
  const struct node *node = &machine()->nodes[id];
  if (node->denied) return EPERM;
  if (skip(&path, "io_links/")) return write_link(out, id, take_number(&path, 10), false);
  if (skip(&path, "p2p_links/")) return write_link(out, id, take_number(&path, 10), true);
  if (skip(&path, "gpu_id")) {
    fprintf(out, "%u\n", node->gpu_id);
  } else if (skip(&path, "properties")) {
    write_node(out, id);
  } else if (skip(&path, "mem_banks/")) {
    write_memory_bank(out, node);
  } else if (skip(&path, "caches/")) {
    write_cache(out, node, take_number(&path, 10));
  } else {
    return ENOENT;
  }
  return 0;
}

static int write_topology_file(FILE *out, const char *path) {
  if (skip(&path, "nodes/")) return write_node_file(out, path);
  if (skip(&path, "generation_id")) {
    fputs("1\n", out);
  } else if (skip(&path, "system_properties")) {
    fputs("platform_oem 1\nplatform_id 1\nplatform_rev 2\n", out);
  } else {
    return ENOENT;
  }
  return 0;
}

// Passes over the address. NULL if it is not one of a GPU.
static const struct node *take_pci_device(const char **path) {
  const int domain = take_number(path, 16);
  int location_id = take_number(path, 16) << 8;
  location_id |= take_number(path, 16) << 3;
  location_id |= take_number(path, 16);
  for (int id = 0; domain == 0 && id < machine()->node_count; id++) {
    if (is_gpu(id) && machine()->nodes[id].location_id == location_id) return &machine()->nodes[id];
  }
  return NULL;
}

// Only function 0 is a PCI device.
static int write_pci_file(FILE *out, const struct node *node, const char *name) {
  if (node->partition != 0 || machine()->dump) return ENOENT;
  if (skip(&name, "current_compute_partition")) {
    fprintf(out, "%s\n", machine()->mode);
  } else if (skip(&name, "xgmi_physical_id")) {
    fprintf(out, "%d\n", physical_id(node->package));
  } else if (skip(&name, "numa_node")) {
    fprintf(out, "%d\n", node->cpu);
  } else {
    return ENOENT;
  }
  return 0;
}

// A denied node's files open, but cannot be read.
// NOLINTNEXTLINE(readability-non-const-parameter): the C library's type
static ssize_t deny(void *cookie, char *buffer, size_t bytes) {
  (void)cookie, (void)buffer, (void)bytes;
  errno = EPERM;
  return -1;
}

bool sysfs_open(const char *path, FILE **file) {
  const struct node *pci_device = skip(&path, PCI_DIRECTORY) ? take_pci_device(&path) : NULL;
  if (!pci_device && !skip(&path, TOPOLOGY_DIRECTORY)) return false;
  *file = !pci_device && machine()->dump ? open_in_dump("%s", path) : NULL;
  if (*file) return true;
  *file = fmemopen(NULL, FILE_BYTES, "w+");
  if (!*file) return true;
  int error =
      pci_device ? write_pci_file(*file, pci_device, path) : write_topology_file(*file, path);
  if (error == 0 && fseek(*file, 0, SEEK_SET) != 0) error = errno;
  if (error == 0) return true;
  fclose(*file);
  *file = error == EPERM ? fopencookie(NULL, "r", (cookie_io_functions_t){.read = deny}) : NULL;
  errno = error;
  return true;
}
