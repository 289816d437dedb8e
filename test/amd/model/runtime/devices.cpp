#include "runtime/devices.h"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>

#include "runtime/call.h"

namespace {

thread_local int current_device = 0;

void Ask(hsa_agent_t agent, int attribute, void *value) {
  if (hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(attribute), value) !=
      HSA_STATUS_SUCCESS) {
    Crash("the HSA runtime does not describe one of its agents");
  }
}

hsa_status_t AddAgent(hsa_agent_t agent, void *agents) {
  hsa_device_type_t type = HSA_DEVICE_TYPE_CPU;
  Ask(agent, HSA_AGENT_INFO_DEVICE, &type);
  if (type != HSA_DEVICE_TYPE_GPU) return HSA_STATUS_SUCCESS;
  Device &device = static_cast<std::vector<Device> *>(agents)->emplace_back();
  Ask(agent, HSA_AGENT_INFO_NAME, device.target.data());
  Ask(agent, HSA_AMD_AGENT_INFO_UUID, device.uuid.data());
  Ask(agent, HSA_AGENT_INFO_NODE, &device.node);
  Ask(agent, HSA_AMD_AGENT_INFO_DOMAIN, &device.domain);
  Ask(agent, HSA_AMD_AGENT_INFO_BDFID, &device.location);
  Ask(agent, HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, &device.compute_units);
  Ask(agent, HSA_AGENT_INFO_CACHE_SIZE, device.cache_bytes.data());
  return HSA_STATUS_SUCCESS;
}

// An index or the start of a UUID. Gives agents.size() for anything else.
size_t FindAgent(const std::vector<Device> &agents, const std::string &name) {
  for (size_t i = 0; i < agents.size(); i++) {
    const bool by_uuid =
        name.rfind("GPU-", 0) == 0 && std::string(agents[i].uuid.data()).rfind(name, 0) == 0;
    if (by_uuid || name == std::to_string(i)) return i;
  }
  return agents.size();
}

// The HSA runtime has applied ROCR_VISIBLE_DEVICES. HIP's list ends at its first bad entry.
std::vector<Device> KeepVisible(const std::vector<Device> &agents) {
  const char *list = std::getenv("HIP_VISIBLE_DEVICES");
  if (list == nullptr || *list == '\0') list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr || *list == '\0') return agents;
  std::vector<Device> visible;
  std::set<size_t> seen;
  std::istringstream names(list);
  for (std::string name; std::getline(names, name, ',');) {
    const size_t index = FindAgent(agents, name);
    if (index == agents.size()) break;
    if (seen.insert(index).second) visible.push_back(agents[index]);
  }
  return visible;
}

std::vector<Device> Discover() {
  std::vector<Device> agents;
  if (hsa_init() == HSA_STATUS_SUCCESS) hsa_iterate_agents(AddAgent, &agents);
  return KeepVisible(agents);
}

template <class Body>
hipError_t CallOnDevice(int ordinal, Body body) {
  return Call([&] { return IsDevice(ordinal) ? body(Devices()[ordinal]) : hipErrorInvalidDevice; });
}

}  // namespace

std::vector<Device> &Devices() {
  static auto *const kDevices = new std::vector<Device>(Discover());
  return *kDevices;
}

bool HasDevices() {
  return !Devices().empty();
}

bool IsDevice(int ordinal) {
  return ordinal >= 0 && static_cast<size_t>(ordinal) < Devices().size();
}

int CurrentDevice() {
  return current_device;
}

int DeviceOfNode(uint32_t node) {
  for (int ordinal = 0; IsDevice(ordinal); ordinal++) {
    if (Devices()[ordinal].node == node) return ordinal;
  }
  return -1;
}

hipError_t hipGetDeviceCount(int *count) {
  *count = 0;
  return Call([&] {
    *count = static_cast<int>(Devices().size());
    return hipSuccess;
  });
}

hipError_t hipGetDevice(int *deviceId) {
  return Call([&] {
    *deviceId = current_device;
    return hipSuccess;
  });
}

hipError_t hipSetDevice(int deviceId) {
  return CallOnDevice(deviceId, [&](const Device &) {
    current_device = deviceId;
    return hipSuccess;
  });
}

hipError_t hipDeviceGetName(char *name, int len, hipDevice_t device) {
  return CallOnDevice(device, [&](const Device &found) {
    std::snprintf(name, len, "Model of %s, not hardware", found.target.data());
    return hipSuccess;
  });
}

hipError_t hipDeviceGetUuid(hipUUID *uuid, hipDevice_t device) {
  return CallOnDevice(device, [&](const Device &found) {
    std::memcpy(uuid->bytes, found.uuid.data() + std::strlen("GPU-"), sizeof uuid->bytes);
    return hipSuccess;
  });
}

hipError_t hipDeviceGetPCIBusId(char *pciBusId, int len, int device) {
  return CallOnDevice(device, [&](const Device &found) {
    const int length = std::snprintf(pciBusId, len, "%04x:%02x:%02x.%01x", found.domain,
                                     (found.location >> 8U) & 0xffU, (found.location >> 3U) & 0x1fU,
                                     found.location & 7U);
    return length < len ? hipSuccess : hipErrorInvalidValue;
  });
}

hipError_t hipDeviceGetAttribute(int *pi, hipDeviceAttribute_t attr, int deviceId) {
  return CallOnDevice(deviceId, [&](const Device &found) {
    if (attr == hipDeviceAttributeMultiprocessorCount) {
      *pi = static_cast<int>(found.compute_units);
    } else if (attr == hipDeviceAttributeL2CacheSize) {
      *pi = static_cast<int>(found.cache_bytes[1]);
    } else {
      Crash("hipDeviceGetAttribute was asked for an attribute that is not modelled");
    }
    return hipSuccess;
  });
}

hipError_t hipDeviceEnablePeerAccess(int peerDeviceId, unsigned int flags) {
  return CallOnDevice(peerDeviceId, [&](const Device &) {
    if (flags != 0) return hipErrorInvalidValue;
    if (peerDeviceId == current_device) return hipErrorInvalidDevice;
    return Devices()[current_device].enabled_peers.insert(peerDeviceId).second
               ? hipSuccess
               : hipErrorPeerAccessAlreadyEnabled;
  });
}

hipError_t hipExtStreamGetCUMask(hipStream_t /*stream*/, uint32_t cuMaskSize, uint32_t *cuMask) {
  return CallOnDevice(current_device, [&](const Device &found) {
    const uint32_t words = (found.compute_units + 31) / 32;
    if (cuMask == nullptr || cuMaskSize < words) return hipErrorInvalidValue;
    std::fill_n(cuMask, words, 0);
    for (uint32_t unit = 0; unit < found.compute_units; unit++)
      cuMask[unit / 32] |= 1U << unit % 32;
    return hipSuccess;
  });
}
