// Device memory that other processes can map, by IPC handle.
#include <string.h>

#include "device/hip/runtime.h"

_Static_assert(sizeof(hipIpcMemHandle_t) == IPC_HANDLE_BYTES, "a ticket holds an IPC handle");

enum {
  // hipDeviceMallocUncached, which older headers lack. Each die has an L2 of its own, so nothing
  // else is coherent between partitions while kernels run.
  MALLOC_UNCACHED = 3,
  // Smaller allocations are carved from shared blocks, which IPC would export whole.
  WHOLE_BLOCK_BYTES = 2 << 20,
};

static void release(const struct device *device, const struct mapping *mapping) {
  ON_DEVICE(device);
  (void)hip_quietly(mapping->kind == MAPPING_BY_IPC ? hip.hipIpcCloseMemHandle(mapping->base)
                                                    : hip.hipFree(mapping->base));
}

static ncclResult_t allocate(const struct device *device, size_t bytes, enum memory_use use,
                             struct mapping *mapping) {
  ON_DEVICE(device);
  const bool scratch = use == MEMORY_FOR_SCRATCH;
  struct mapping made = {NULL,
                         (bytes + WHOLE_BLOCK_BYTES - 1) / WHOLE_BLOCK_BYTES * WHOLE_BLOCK_BYTES,
                         MAPPING_PLAIN, 0};
  TRY(HIP(hipExtMallocWithFlags, (void **)&made.base, made.bytes,
          scratch ? MALLOC_UNCACHED : hipDeviceMallocDefault));
  hipStream_t stream = as_hip(device)->own_stream;
  ncclResult_t result =
      scratch ? HIP(hipMemsetAsync, made.base, 0, made.bytes, stream) : ncclSuccess;
  if (scratch && result == ncclSuccess) result = HIP(hipStreamSynchronize, stream);
  if (result == ncclSuccess) {
    *mapping = made;
  } else {
    release(device, &made);
  }
  return result;
}

static bool export_ticket(const struct device *device, const struct mapping *mapping,
                          struct ticket *ticket) {
  ON_DEVICE(device);
  hipIpcMemHandle_t ipc = {0};
  const hipError_t error = hip_quietly(hip.hipIpcGetMemHandle(&ipc, mapping->base));
  *ticket = (struct ticket){.bytes = mapping->bytes, .descriptor = -1};
  memcpy(ticket->ipc, &ipc, sizeof ipc);
  return error == hipSuccess;
}

// Memory without an IPC handle, such as virtual memory, is not covered by peer access either.
static bool find(const struct device *device, const void *address, struct mapping *mapping) {
  ON_DEVICE(device);
  *mapping = (struct mapping){.kind = MAPPING_PLAIN};
  struct ticket probe;
  return hip_quietly(hip.hipMemGetAddressRange((void **)&mapping->base, &mapping->bytes,
                                               (void *)address)) == hipSuccess &&
         export_ticket(device, mapping, &probe);
}

static ncclResult_t import_ticket(const struct device *device, const struct ticket *ticket,
                                  struct mapping *mapping) {
  ON_DEVICE(device);
  hipIpcMemHandle_t ipc;
  void *base = NULL;
  memcpy(&ipc, ticket->ipc, sizeof ipc);
  TRY(HIP(hipIpcOpenMemHandle, &base, ipc, hipIpcMemLazyEnablePeerAccess));
  *mapping = (struct mapping){base, ticket->bytes, MAPPING_BY_IPC, 0};
  return ncclSuccess;
}

static bool grant(const struct device *device, const struct device *owner,
                  const struct mapping *mapping) {
  (void)mapping;
  ON_DEVICE(device);
  const hipError_t error = hip_quietly(hip.hipDeviceEnablePeerAccess(owner->ordinal, 0));
  return error == hipSuccess || error == hipErrorPeerAccessAlreadyEnabled;
}

static ncclResult_t upload(const struct device *device, void *to, const void *from, size_t bytes) {
  ON_DEVICE(device);
  hipStream_t stream = as_hip(device)->own_stream;
  TRY(HIP(hipMemcpyAsync, to, from, bytes, hipMemcpyHostToDevice, stream));
  return HIP(hipStreamSynchronize, stream);
}

static void unpin(const struct device *device, void *host) {
  ON_DEVICE(device);
  (void)hip_quietly(hip.hipHostUnregister(host));
}

static ncclResult_t pin(const struct device *device, void *host, size_t bytes, void **on_device) {
  ON_DEVICE(device);
  TRY(HIP(hipHostRegister, host, bytes, hipHostRegisterPortable | hipHostRegisterMapped));
  const ncclResult_t result = HIP(hipHostGetDevicePointer, on_device, host, 0);
  if (result != ncclSuccess) unpin(device, host);
  return result;
}

const struct memory_operations hip_memory = {allocate, release, find, export_ticket, import_ticket,
                                             grant,    upload,  pin,  unpin};
