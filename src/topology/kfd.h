// What the AMD driver's topology holds and HSA does not pass on.
#ifndef PARTCCL_TOPOLOGY_KFD_H
#define PARTCCL_TOPOLOGY_KFD_H

#include <stdbool.h>
#include <stdint.h>

enum { KFD_MAX_LINKS = 128 };

struct kfd_node {
  int number;
  int gfx_version;  // as in 90402; the hardware's, whatever HSA_OVERRIDE_GFX_VERSION says
  int render_minor;
  int slots_per_engine;
  int link_count;
};

struct kfd_link {
  uint32_t gpu_id;  // of the far end
  bool is_xgmi;
  int weight;
  int megabytes_per_second;  // 0 if not known
  uint32_t engine_mask;      // the SDMA engines that the driver recommends
};

struct kfd_links {
  int count;
  struct kfd_link links[KFD_MAX_LINKS];
};

// HSA numbers only the nodes that the process may use, so its number is where the search starts.
bool kfd_find_node(uint32_t gpu_id, int hsa_node, struct kfd_node *node);
// The direct links to the GPUs that the process may use.
void kfd_read_links(const struct kfd_node *node, struct kfd_links *all);
// NULL if there is none.
const struct kfd_link *kfd_link_to(const struct kfd_links *all, uint32_t gpu_id);

#endif
