// What tells one partition of a GPU from another.
#ifndef PARTCCL_TOPOLOGY_PARTITION_H
#define PARTCCL_TOPOLOGY_PARTITION_H

#include "core/text.h"
#include "device/device.h"

// The partitions of an MI300 have one UUID and differ in their PCI function. MIG instances have
// one PCI address and differ in their UUID.
struct partition {
  uint64_t host;
  uint64_t process;
  uint64_t green_context;  // 0 for none; means nothing outside the process
  uint8_t uuid[UUID_BYTES];
  char bus_id[BUS_ID_BYTES];
};

void partition_identify(const struct config *config, const struct device *device, uint64_t process,
                        uint64_t green_context, struct partition *partition);

bool partitions_share_package(const struct partition *a, const struct partition *b);
bool partitions_share_device(const struct partition *a, const struct partition *b);
bool partitions_are_equal(const struct partition *a, const struct partition *b);

void partition_describe(const struct partition *partition, struct text *text);

#endif
