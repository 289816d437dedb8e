#include "topology/partition.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/hash.h"

// Containers on one host differ in their host name, but not in the kernel's boot id.
static uint64_t identify_host(const struct config *config) {
  if (config->host_id[0] != '\0') return hash_text(config->host_id);
  char name[HOST_NAME_MAX + 1] = "";
  FILE *boot_id = fopen("/proc/sys/kernel/random/boot_id", "re");
  if (!boot_id || !fgets(name, sizeof name, boot_id)) gethostname(name, sizeof name);
  if (boot_id) fclose(boot_id);
  return hash_text(name);
}

void partition_identify(const struct config *config, const struct device *device, uint64_t process,
                        uint64_t green_context, struct partition *partition) {
  partition->host = identify_host(config);
  partition->process = process;
  partition->mode = MODE_WHOLE;
  partition->numa_node = NO_NUMA_NODE;
  partition->green_context = green_context;
  memcpy(partition->uuid, device->uuid, sizeof partition->uuid);
  memcpy(partition->bus_id, device->bus_id, sizeof partition->bus_id);
}

bool partitions_share_package(const struct partition *a, const struct partition *b) {
  return a->host == b->host && memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0;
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
