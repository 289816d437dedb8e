// The partitions that this process can use, on any back end. Taking it loads no kernel.
#ifndef PARTCCL_TOPOLOGY_INVENTORY_H
#define PARTCCL_TOPOLOGY_INVENTORY_H

#include "topology/partition.h"

struct inventory_link {
  int peer;                  // a device number
  bool is_xgmi;              // or else PCIe
  int weight;                // the driver's measure of distance
  int megabytes_per_second;  // 0 if not known
};

struct inventory_item {
  struct partition partition;  // without its host and process
  int package;  // counted from 0, in the order of the devices. MIG instances of a GPU have one
  char name[DEVICE_NAME_BYTES];
  char architecture[ARCHITECTURE_BYTES];  // as in gfx942 or sm_90
  int units;
  bool has_fnuz_fp8;  // or else OCP's encoding

  // The rest is 0 but on AMD GPUs.
  int xccs;
  int host_engines;
  int xgmi_engines;
  int slots_per_engine;
  int render_minor;  // as in /dev/dri/renderD128
  int link_count;
  struct inventory_link *links;
};

struct inventory {
  enum backend_kind backend;
  int package_count;
  int count;
  struct inventory_item *items;  // by device number
};

ncclResult_t inventory_take(const struct config *config, struct inventory *inventory);
void inventory_free(struct inventory *inventory);

#endif
