// What tells one partition of a GPU from another.
#ifndef PARTCCL_TOPOLOGY_PARTITION_H
#define PARTCCL_TOPOLOGY_PARTITION_H

#include "core/text.h"
#include "device/device.h"

// How a package is cut. MODE_WHOLE is for a device that is not cut and has no modes.
enum partition_mode { MODE_WHOLE, MODE_SPX, MODE_DPX, MODE_QPX, MODE_CPX, MODE_MIG };

enum { NO_NUMA_NODE = -1 };

// The partitions of an MI300 have one UUID and differ in their PCI function. MIG instances have
// one PCI address and differ in their UUID.
struct partition {
  uint64_t host;
  uint64_t process;
  uint64_t green_context;  // 0 for none; means nothing outside the process
  uint8_t uuid[UUID_BYTES];
  char bus_id[BUS_ID_BYTES];
  int32_t mode;       // enum partition_mode
  int32_t numa_node;  // as the operating system numbers it, or NO_NUMA_NODE
};

void partition_identify(const struct config *config, const struct device *device, uint64_t process,
                        uint64_t green_context, struct partition *partition);

bool partitions_share_package(const struct partition *a, const struct partition *b);
bool partitions_share_device(const struct partition *a, const struct partition *b);
bool partitions_are_equal(const struct partition *a, const struct partition *b);

void partition_describe(const struct partition *partition, struct text *text);

#endif
