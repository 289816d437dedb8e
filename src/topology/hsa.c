#include "topology/hsa.h"

#include <dlfcn.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/log.h"
#include "device/backends.h"

// HSA_AMD_AGENT_INFO_ values that every supported runtime answers, but ROCm 5's headers lack.
enum {
  INFO_NUM_SDMA_ENG = 0xA10A,
  INFO_NUM_SDMA_XGMI_ENG = 0xA10B,
  INFO_NUM_XCC = 0xA111,
  INFO_DRIVER_UID = 0xA112,
  INFO_NEAREST_CPU = 0xA113
};

static struct {
  void *library;
  __typeof__(&hsa_init) init;
  __typeof__(&hsa_iterate_agents) iterate_agents;
  __typeof__(&hsa_agent_get_info) agent_get_info;
  hsa_status_t (*preferred_copy_engine)(hsa_agent_t to, hsa_agent_t from, uint32_t *mask);
} hsa;

struct gpu_list {
  struct agent *agents;
  int count;
};

// HIP's own copy comes first, as a second one could not share its GPUs.
static bool open_runtime(void) {
  void *library = open_loaded_library("libhsa-runtime64");
  if (!library) library = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
  if (!library) return false;
  hsa.library = library;
  hsa.init = dlsym(library, "hsa_init");
  hsa.iterate_agents = dlsym(library, "hsa_iterate_agents");
  hsa.agent_get_info = dlsym(library, "hsa_agent_get_info");
  hsa.preferred_copy_engine = dlsym(library, "hsa_amd_memory_get_preferred_copy_engine");
  return hsa.init && hsa.iterate_agents && hsa.agent_get_info;
}

static hsa_status_t describe(hsa_agent_t gpu, struct agent *agent) {
  *agent = (struct agent){.handle = gpu.handle};
  uint32_t domain = 0;
  uint32_t location = 0;
  hsa_agent_t cpu = {0};
  const struct {
    int attribute;
    void *value;
  } questions[] = {{HSA_AMD_AGENT_INFO_DOMAIN, &domain},
                   {HSA_AMD_AGENT_INFO_BDFID, &location},
                   {HSA_AMD_AGENT_INFO_PRODUCT_NAME, agent->name},
                   {HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, &agent->units},
                   {HSA_AGENT_INFO_NODE, &agent->hsa_node},
                   {INFO_DRIVER_UID, &agent->gpu_id},
                   {INFO_NUM_XCC, &agent->xccs},
                   {INFO_NUM_SDMA_ENG, &agent->host_engines},
                   {INFO_NUM_SDMA_XGMI_ENG, &agent->xgmi_engines},
                   {INFO_NEAREST_CPU, &cpu}};
  for (size_t i = 0; i < sizeof questions / sizeof *questions; i++) {
    const hsa_status_t status = hsa.agent_get_info(gpu, questions[i].attribute, questions[i].value);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  snprintf(agent->bus_id, sizeof agent->bus_id, "%04x:%02x:%02x.%x", domain, location >> 8 & 0xff,
           location >> 3 & 0x1f, location & 7);
  return hsa.agent_get_info(cpu, HSA_AGENT_INFO_NODE, &agent->nearest_cpu);
}

static hsa_status_t add_if_gpu(hsa_agent_t agent, void *argument) {
  struct gpu_list *list = argument;
  hsa_device_type_t type = HSA_DEVICE_TYPE_CPU;
  const hsa_status_t status = hsa.agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
  if (status != HSA_STATUS_SUCCESS || type != HSA_DEVICE_TYPE_GPU) return status;
  struct agent *grown = reallocarray(list->agents, list->count + 1, sizeof *grown);
  if (!grown) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  list->agents = grown;
  return describe(agent, &grown[list->count++]);
}

// The runtime is never shut down, so that the agents' handles stay valid.
int hsa_list_gpus(struct agent **agents) {
  *agents = NULL;
  if (!open_runtime()) {
    INFO(SUBSYS_INIT, "libhsa-runtime64 was not found, so the GPUs' engines are not known");
    return 0;
  }
  struct gpu_list list = {0};
  hsa_status_t status = hsa.init();
  if (status == HSA_STATUS_SUCCESS) status = hsa.iterate_agents(add_if_gpu, &list);
  if (status != HSA_STATUS_SUCCESS) {
    INFO(SUBSYS_INIT, "HSA failed with status %#x, so the GPUs' engines are not known", status);
    free(list.agents);
    return 0;
  }
  *agents = list.agents;
  return list.count;
}

bool hsa_ask_preferred_engines(const struct agent *from, const struct agent *to, uint32_t *mask) {
  return hsa.preferred_copy_engine &&
         hsa.preferred_copy_engine((hsa_agent_t){to->handle}, (hsa_agent_t){from->handle}, mask) ==
             HSA_STATUS_SUCCESS;
}

void hsa_share_libdrm(void) {
  const void *function = hsa.library ? dlsym(hsa.library, "amdgpu_device_initialize") : NULL;
  Dl_info libdrm;
  if (function && dladdr(function, &libdrm)) {
    dlopen(libdrm.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  }
}
