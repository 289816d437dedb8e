#include "topology/partition.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/hash.h"
#include "topology/agents.h"
#include "topology/pci.h"

// Containers on one host differ in their host name, but not in the kernel's boot id.
static uint64_t identify_host(const struct config *config) {
  if (config->host_id[0] != '\0') return hash_text(config->host_id);
  char name[HOST_NAME_MAX + 1] = "";
  FILE *boot_id = fopen("/proc/sys/kernel/random/boot_id", "re");
  if (!boot_id || !fgets(name, sizeof name, boot_id)) gethostname(name, sizeof name);
  if (boot_id) fclose(boot_id);
  return hash_text(name);
}

static const char *const mode_names[] = {
    [MODE_WHOLE] = "whole", [MODE_SPX] = "SPX", [MODE_DPX] = "DPX", [MODE_TPX] = "TPX",
    [MODE_QPX] = "QPX",     [MODE_CPX] = "CPX", [MODE_MIG] = "MIG"};

enum { MODE_COUNT = sizeof mode_names / sizeof *mode_names };

const char *partition_mode_name(enum partition_mode mode) {
  return (unsigned)mode < MODE_COUNT ? mode_names[mode] : "unknown";
}

bool partition_mode_cuts(enum partition_mode mode) {
  return mode != MODE_WHOLE && mode != MODE_SPX;
}

// For where the PCI attributes are hidden. It takes the package to have eight XCCs.
static enum partition_mode infer_mode(const struct agent *agent) {
  if (!agent || !agent_is_mi300_family(agent)) return MODE_WHOLE;
  switch (agent->xccs) {
    case 1:
      return MODE_CPX;
    case 2:
      return MODE_QPX;
    case 4:
      return MODE_DPX;
    default:
      return MODE_SPX;
  }
}

static enum partition_mode find_amd_mode(const char *bus_id, const struct agent *agent) {
  char name[16];
  if (pci_read_word(bus_id, "current_compute_partition", name, sizeof name)) {
    for (int mode = 0; mode < MODE_COUNT; mode++) {
      if (strcmp(name, mode_names[mode]) == 0) return mode;
    }
  }
  return infer_mode(agent);
}

void partition_locate(enum backend_kind backend, bool is_mig, struct partition *partition) {
  const char *bus_id = partition->bus_id;
  partition->mode = is_mig ? MODE_MIG : MODE_WHOLE;
  partition->numa_node = pci_read_number(bus_id, "numa_node", NO_NUMA_NODE);
  partition->gpu_id = 0;
  partition->hive_place = NO_HIVE_PLACE;
  if (backend != BACKEND_HIP) return;
  const struct agent *agent = agent_at(bus_id);
  partition->mode = find_amd_mode(bus_id, agent);
  partition->hive_place = pci_read_number(bus_id, "xgmi_physical_id", NO_HIVE_PLACE);
  if (!agent) return;
  partition->gpu_id = agent->gpu_id;
  if (partition->numa_node == NO_NUMA_NODE) partition->numa_node = agent->nearest_cpu;
}

void partition_identify(const struct config *config, const struct device *device, uint64_t process,
                        uint64_t green_context, struct partition *partition) {
  partition->host = identify_host(config);
  partition->process = process;
  partition->green_context = green_context;
  memcpy(partition->uuid, device->uuid, sizeof partition->uuid);
  memcpy(partition->bus_id, device->bus_id, sizeof partition->bus_id);
  partition_locate(device->backend->kind, device->is_mig, partition);
}

bool partitions_share_package(const struct partition *a, const struct partition *b) {
  if (a->host != b->host || !pci_share_device(a->bus_id, b->bus_id)) return false;
  // The UUID is not relied on where the bus id settles it: a driver may give each partition its
  // own.
  const bool cut_by_function = partition_mode_cuts(a->mode) && a->mode != MODE_MIG;
  return (cut_by_function && a->mode == b->mode) || memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
}

bool partitions_share_device(const struct partition *a, const struct partition *b) {
  return partitions_share_package(a, b) && strncmp(a->bus_id, b->bus_id, sizeof a->bus_id) == 0;
}

bool partitions_are_equal(const struct partition *a, const struct partition *b) {
  return partitions_share_device(a, b) &&
         (a->process != b->process || a->green_context == b->green_context);
}

void partition_describe(const struct partition *partition, struct text *text) {
  text_append(text, "GPU %.*s, UUID ", BUS_ID_BYTES, partition->bus_id);
  for (int i = 0; i < UUID_BYTES; i++) text_append(text, "%02x", partition->uuid[i]);
  if (partition->green_context != 0) {
    text_append(text, ", green context %" PRIu64, partition->green_context);
  }
}
