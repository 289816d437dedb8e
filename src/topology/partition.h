// What tells one partition of a GPU from another.
#ifndef PARTCCL_TOPOLOGY_PARTITION_H
#define PARTCCL_TOPOLOGY_PARTITION_H

#include "core/text.h"
#include "device/device.h"

// How a package is cut. MODE_WHOLE is for a device that is not cut and has no modes.
enum partition_mode { MODE_WHOLE, MODE_SPX, MODE_DPX, MODE_QPX, MODE_CPX, MODE_MIG, MODE_TPX };

enum { NO_NUMA_NODE = -1, NO_HIVE_PLACE = -1 };

// The partitions of an MI300 have one UUID and differ in their PCI function. MIG instances have
// one PCI address and differ in their UUID.
struct partition {
  uint64_t host;
  uint64_t process;
  uint64_t green_context;  // 0 for none; means nothing outside the process
  uint8_t uuid[UUID_BYTES];
  char bus_id[BUS_ID_BYTES];
  int32_t mode;        // enum partition_mode
  int32_t numa_node;   // as the operating system numbers it, or NO_NUMA_NODE
  uint32_t gpu_id;     // the AMD driver's, which is the same in every container; 0 if there is none
  int32_t hive_place;  // the package's xgmi_physical_id, or NO_HIVE_PLACE
};

// "whole", "SPX", "DPX", "TPX", "QPX", "CPX" or "MIG".
const char *partition_mode_name(enum partition_mode mode);
// Whether the mode gives a package several partitions.
bool partition_mode_cuts(enum partition_mode mode);

// Fills in what follows from the UUID and the bus id, which must be there.
void partition_locate(enum backend_kind backend, bool is_mig, struct partition *partition);

void partition_identify(const struct config *config, const struct device *device, uint64_t process,
                        uint64_t green_context, struct partition *partition);

// MIG instances share no memory, and so do not count as one package.
bool partitions_share_package(const struct partition *a, const struct partition *b);
bool partitions_share_device(const struct partition *a, const struct partition *b);
bool partitions_are_equal(const struct partition *a, const struct partition *b);

void partition_describe(const struct partition *partition, struct text *text);

#endif
