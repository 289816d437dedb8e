// Device memory that other processes can map: hipMalloc's by IPC, virtual memory by descriptor.
#include <string.h>

#include "core/fork.h"
#include "device/hip/runtime.h"

_Static_assert(sizeof(hipIpcMemHandle_t) == IPC_HANDLE_BYTES, "a ticket holds an IPC handle");

enum {
  // hipDeviceMallocUncached, which older headers lack. Each die has an L2 of its own, so nothing
  // else is coherent between partitions while kernels run.
  MALLOC_UNCACHED = 3,
  // hipIpcMemLazyEnablePeerAccess, the only flag that ROCm 6 and 7 accept. Older headers have 0.
  IPC_LAZY_PEER_ACCESS = 1,
  // Smaller allocations are carved from shared blocks, which IPC would export whole.
  WHOLE_BLOCK_BYTES = 2 << 20,
};

// As hipRuntimeGetVersion gives them.
enum {
  // Before, an import takes the descriptor's address.
  VERSION_THAT_IMPORTS_BY_VALUE = 70100000,
  // Before, retaining a handle may add no reference, and releasing it would free the user's memory.
  VERSION_THAT_COUNTS_RETAINS = 71200000,
};

static bool runtime_is_at_least(int wanted) {
  int version = 0;
  (void)hip_quietly(hip.hipRuntimeGetVersion(&version));
  return version >= wanted;
}

static hipMemLocation location_of(const struct device *device) {
  return (hipMemLocation){.type = hipMemLocationTypeDevice, .id = device->ordinal};
}

static hipError_t allow_access(const struct device *device, const struct mapping *mapping) {
  const hipMemAccessDesc access = {.location = location_of(device),
                                   .flags = hipMemAccessFlagsProtReadWrite};
  return hip_quietly(hip.hipMemSetAccess(mapping->base, mapping->bytes, &access, 1));
}

static void release(const struct device *device, const struct mapping *mapping) {
  ON_DEVICE(device);
  const enum mapping_kind kind = mapping->kind;
  if (kind == MAPPING_PLAIN) (void)hip_quietly(hip.hipFree(mapping->base));
  if (kind == MAPPING_BY_IPC) (void)hip_quietly(hip.hipIpcCloseMemHandle(mapping->base));
  if (kind == MAPPING_BY_DESCRIPTOR || kind == MAPPING_SEGMENT) {
    (void)hip_quietly(hip.hipMemUnmap(mapping->base, mapping->bytes));
  }
  if (kind == MAPPING_BY_DESCRIPTOR || kind == MAPPING_RESERVED) {
    (void)hip_quietly(hip.hipMemAddressFree(mapping->base, mapping->bytes));
  }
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

static bool export_descriptor(const struct mapping *mapping, int *descriptor) {
  hipMemGenericAllocationHandle_t handle = NULL;
  if (hip_quietly(hip.hipMemRetainAllocationHandle(&handle, mapping->base)) != hipSuccess) {
    return false;
  }
  const hipError_t error = hip_quietly(hip.hipMemExportToShareableHandle(
      descriptor, handle, hipMemHandleTypePosixFileDescriptor, 0));
  if (error == hipSuccess) descriptor_adopt(*descriptor);
  if (runtime_is_at_least(VERSION_THAT_COUNTS_RETAINS))
    (void)hip_quietly(hip.hipMemRelease(handle));
  return error == hipSuccess;
}

static bool export_ticket(const struct device *device, const struct mapping *mapping,
                          struct ticket *ticket) {
  ON_DEVICE(device);
  *ticket = (struct ticket){.bytes = mapping->bytes, .descriptor = -1};
  if (mapping->kind != MAPPING_PLAIN) return export_descriptor(mapping, &ticket->descriptor);
  hipIpcMemHandle_t ipc = {0};
  const hipError_t error = hip_quietly(hip.hipIpcGetMemHandle(&ipc, mapping->base));
  memcpy(ticket->ipc, &ipc, sizeof ipc);
  return error == hipSuccess;
}

// Asking for its handle would tell too, but crashes the runtime on other memory. That includes the
// blocks that ROCm 7's pools carve from segments, on which setting the access again fails.
static bool is_segment(const struct device *device, const struct mapping *mapping) {
  const hipMemLocation location = location_of(device);
  unsigned long long access = 0;
  return hip_quietly(hip.hipMemGetAccess(&access, &location, mapping->base)) == hipSuccess &&
         access == hipMemAccessFlagsProtReadWrite && allow_access(device, mapping) == hipSuccess;
}

// Other memory without an IPC handle is not covered by peer access either.
static bool find(const struct device *device, const void *address, struct mapping *mapping) {
  ON_DEVICE(device);
  *mapping = (struct mapping){.kind = MAPPING_PLAIN};
  if (hip_quietly(hip.hipMemGetAddressRange((void **)&mapping->base, &mapping->bytes,
                                            (void *)address)) != hipSuccess) {
    return false;
  }
  struct ticket probe;
  if (export_ticket(device, mapping, &probe)) return true;
  mapping->kind = MAPPING_BY_DESCRIPTOR;
  return is_segment(device, mapping);
}

static ncclResult_t reserve(const struct device *device, size_t bytes, struct mapping *mapping) {
  ON_DEVICE(device);
  void *base = NULL;
  TRY(HIP(hipMemAddressReserve, &base, bytes, 0, NULL, 0));
  *mapping = (struct mapping){base, bytes, MAPPING_RESERVED, 0};
  return ncclSuccess;
}

// Takes over the handle: from here on, the mapping keeps the memory alive.
static ncclResult_t map(const struct device *device, hipMemGenericAllocationHandle_t handle,
                        size_t bytes, char *place, struct mapping *mapping) {
  const struct mapping segment = {place, bytes, MAPPING_SEGMENT, 0};
  ncclResult_t result = HIP(hipMemMap, place, bytes, 0, handle, 0);
  if (result == ncclSuccess) {
    result = hip_check(allow_access(device, &segment), "hipMemSetAccess", __FILE_NAME__, __LINE__);
    if (result != ncclSuccess) release(device, &segment);
  }
  (void)hip_quietly(hip.hipMemRelease(handle));
  if (result == ncclSuccess) *mapping = segment;
  return result;
}

static ncclResult_t allocate_segment(const struct device *device, size_t bytes, char *place,
                                     struct mapping *mapping) {
  ON_DEVICE(device);
  // hipMemAllocationProp as ROCm 6 and 7 lay it out. Older headers order it differently.
  const struct {
    hipMemAllocationType type;
    hipMemAllocationHandleType handle_type;
    hipMemLocation location;
    void *windows_metadata;
    unsigned flags;
  } properties = {hipMemAllocationTypePinned, hipMemHandleTypePosixFileDescriptor,
                  location_of(device), NULL, 0};
  hipMemGenericAllocationHandle_t handle = NULL;
  TRY(HIP(hipMemCreate, &handle, bytes, (const void *)&properties, 0));
  return map(device, handle, bytes, place, mapping);
}

static ncclResult_t import_segment(const struct device *device, const struct ticket *ticket,
                                   char *place, struct mapping *mapping) {
  ON_DEVICE(device);
  int descriptor = ticket->descriptor;
  void *shared = runtime_is_at_least(VERSION_THAT_IMPORTS_BY_VALUE) ? (void *)(intptr_t)descriptor
                                                                    : &descriptor;
  hipMemGenericAllocationHandle_t handle = NULL;
  TRY(HIP(hipMemImportFromShareableHandle, &handle, shared, hipMemHandleTypePosixFileDescriptor));
  return map(device, handle, ticket->bytes, place, mapping);
}

static ncclResult_t import_descriptor(const struct device *device, const struct ticket *ticket,
                                      struct mapping *mapping) {
  struct mapping reservation;
  TRY(reserve(device, ticket->bytes, &reservation));
  const ncclResult_t result = import_segment(device, ticket, reservation.base, mapping);
  if (result == ncclSuccess) {
    mapping->kind = MAPPING_BY_DESCRIPTOR;
  } else {
    release(device, &reservation);
  }
  return result;
}

static ncclResult_t import_ticket(const struct device *device, const struct ticket *ticket,
                                  struct mapping *mapping) {
  if (ticket->descriptor >= 0) return import_descriptor(device, ticket, mapping);
  ON_DEVICE(device);
  hipIpcMemHandle_t ipc;
  void *base = NULL;
  memcpy(&ipc, ticket->ipc, sizeof ipc);
  TRY(HIP(hipIpcOpenMemHandle, &base, ipc, IPC_LAZY_PEER_ACCESS));
  *mapping = (struct mapping){base, ticket->bytes, MAPPING_BY_IPC, 0};
  return ncclSuccess;
}

static bool grant(const struct device *device, const struct device *owner,
                  const struct mapping *mapping) {
  ON_DEVICE(device);
  if (mapping->kind == MAPPING_BY_DESCRIPTOR || mapping->kind == MAPPING_SEGMENT) {
    return allow_access(device, mapping) == hipSuccess;
  }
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

const struct memory_operations hip_memory = {
    allocate, release, find,  export_ticket, import_ticket,  grant,
    upload,   pin,     unpin, reserve,       import_segment, allocate_segment};
