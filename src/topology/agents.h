// The AMD GPUs that this process's HSA runtime shows. They are walked once, at the first question.
#ifndef PARTCCL_TOPOLOGY_AGENTS_H
#define PARTCCL_TOPOLOGY_AGENTS_H

#include "device/device.h"
#include "topology/kfd.h"

struct agent {
  uint64_t handle;
  char bus_id[BUS_ID_BYTES];
  char name[DEVICE_NAME_BYTES];
  uint32_t gpu_id;
  int hsa_node;
  int nearest_cpu;
  int units;
  int xccs;
  int host_engines;
  int xgmi_engines;
  struct kfd_node kfd;
};

// HIP orders and filters its devices in its own way, so the bus id pairs them. NULL if none has it.
const struct agent *agent_at(const char *bus_id);

// gfx942 or gfx950.
bool agent_is_mi300_family(const struct agent *agent);
bool agent_has_fnuz_fp8(const struct agent *agent);
void agent_name_architecture(const struct agent *agent, char name[ARCHITECTURE_BYTES]);

// HSA's preferred engines for copies to a GPU, as a mask. `links` are the agent's.
uint32_t agent_preferred_engines(const struct agent *agent, const struct kfd_links *links,
                                 uint32_t to_gpu_id);

#endif
