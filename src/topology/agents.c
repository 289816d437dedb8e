#include "topology/agents.h"

#include <pthread.h>
#include <stdio.h>
#include <strings.h>

#include "core/log.h"
#include "topology/hsa.h"

enum { GFX940 = 90400, GFX942 = 90402, GFX950 = 90500 };

static struct agent *agents;
static int agent_count;

static void walk(void) {
  const int listed = hsa_list_gpus(&agents);
  for (int i = 0; i < listed; i++) {
    if (kfd_find_node(agents[i].gpu_id, agents[i].hsa_node, &agents[i].kfd)) {
      agents[agent_count++] = agents[i];
    } else {
      INFO(SUBSYS_INIT, "GPU %s is missing from the driver's topology", agents[i].bus_id);
    }
  }
}

const struct agent *agent_at(const char *bus_id) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, walk);
  for (int i = 0; i < agent_count; i++) {
    if (strncasecmp(agents[i].bus_id, bus_id, BUS_ID_BYTES) == 0) return &agents[i];
  }
  return NULL;
}

bool agent_is_mi300_family(const struct agent *agent) {
  return agent->kfd.gfx_version == GFX942 || agent->kfd.gfx_version == GFX950;
}

bool agent_has_fnuz_fp8(const struct agent *agent) {
  return agent->kfd.gfx_version >= GFX940 && agent->kfd.gfx_version <= GFX942;
}

void agent_name_architecture(const struct agent *agent, char name[ARCHITECTURE_BYTES]) {
  const unsigned version = agent->kfd.gfx_version;
  snprintf(name, ARCHITECTURE_BYTES, "gfx%u%x%x", version / 10000, version / 100 % 100,
           version % 100);
}

// Before ROCm 7, or for a GPU that is hidden from this process, HSA cannot be asked. Its answer
// would be the link's mask.
uint32_t agent_preferred_engines(const struct agent *agent, const struct kfd_links *links,
                                 uint32_t to_gpu_id) {
  uint32_t mask = 0;
  for (const struct agent *to = agents; to < agents + agent_count; to++) {
    if (to->gpu_id == to_gpu_id && to != agent && hsa_ask_preferred_engines(agent, to, &mask)) {
      return mask;
    }
  }
  const struct kfd_link *link = kfd_link_to(links, to_gpu_id);
  return link && link->is_xgmi ? link->engine_mask : 0;
}
