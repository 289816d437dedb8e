// Device memory that other processes can map: virtual memory by descriptor, cudaMalloc's by IPC.
#include <string.h>

#include "core/fork.h"
#include "device/cuda/cuda_device.h"

_Static_assert(sizeof(CUipcMemHandle) == IPC_HANDLE_BYTES, "a ticket holds an IPC handle");

static CUresult allow_access(const struct device *device, CUdeviceptr base, size_t bytes) {
  const CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->ordinal},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  return cuda.cuMemSetAccess(base, bytes, &access, 1);
}

static void release(const struct device *device, const struct mapping *mapping) {
  IN_CONTEXT(device->context);
  const CUdeviceptr base = (CUdeviceptr)mapping->base;
  if (mapping->kind == MAPPING_BY_IPC) {
    cuda.cuIpcCloseMemHandle(base);
    return;
  }
  if (mapping->kind != MAPPING_RESERVED) cuda.cuMemUnmap(base, mapping->bytes);
  if (mapping->kind != MAPPING_SEGMENT) cuda.cuMemAddressFree(base, mapping->bytes);
}

static ncclResult_t reserve(const struct device *device, size_t bytes, struct mapping *mapping) {
  IN_CONTEXT(device->context);
  CUdeviceptr base = 0;
  TRY(CU(cuMemAddressReserve, &base, bytes, 0, 0, 0));
  *mapping = (struct mapping){(char *)base, bytes, MAPPING_RESERVED, 0};
  return ncclSuccess;
}

// Takes over the handle: from here on, the mapping keeps the memory alive. Anywhere if `place` is
// NULL.
static ncclResult_t map(const struct device *device, CUmemGenericAllocationHandle handle,
                        size_t bytes, char *place, struct mapping *mapping) {
  struct mapping made = {.bytes = bytes};
  made.base = place;
  ncclResult_t result = place ? ncclSuccess : reserve(device, bytes, &made);
  made.kind = place ? MAPPING_SEGMENT : MAPPING_BY_DESCRIPTOR;
  const CUdeviceptr base = (CUdeviceptr)made.base;
  if (result == ncclSuccess) result = CU(cuMemMap, base, bytes, 0, handle, 0);
  if (result == ncclSuccess) {
    result =
        cuda_check(allow_access(device, base, bytes), "cuMemSetAccess", __FILE_NAME__, __LINE__);
  }
  cuda.cuMemRelease(handle);
  if (result == ncclSuccess) {
    *mapping = made;
  } else if (base) {
    release(device, &made);
  }
  return result;
}

static ncclResult_t zero(const struct device *device, const struct mapping *mapping) {
  CUstream stream = as_cuda(device)->own_stream;
  TRY(CU(cuMemsetD8Async, (CUdeviceptr)mapping->base, 0, mapping->bytes, stream));
  return CU(cuStreamSynchronize, stream);
}

// Anywhere if `place` is NULL.
static ncclResult_t allocate_segment(const struct device *device, size_t bytes, char *place,
                                     struct mapping *mapping) {
  IN_CONTEXT(device->context);
  const CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
      .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->ordinal}};
  size_t granule = 1;
  TRY(CU(cuMemGetAllocationGranularity, &granule, &properties,
         CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
  bytes = (bytes + granule - 1) / granule * granule;
  CUmemGenericAllocationHandle handle = 0;
  TRY(CU(cuMemCreate, &handle, bytes, &properties, 0));
  return map(device, handle, bytes, place, mapping);
}

static ncclResult_t allocate(const struct device *device, size_t bytes, enum memory_use use,
                             struct mapping *mapping) {
  IN_CONTEXT(device->context);
  struct mapping made;
  TRY(allocate_segment(device, bytes, NULL, &made));
  const ncclResult_t result = use == MEMORY_FOR_SCRATCH ? zero(device, &made) : ncclSuccess;
  if (result == ncclSuccess) {
    *mapping = made;
  } else {
    release(device, &made);
  }
  return result;
}

static bool find(const struct device *device, const void *address, struct mapping *mapping) {
  IN_CONTEXT(device->context);
  const CUdeviceptr pointer = (CUdeviceptr)address;
  CUdeviceptr base = 0;
  size_t bytes = 0;
  unsigned has_ipc = 0;
  if (cuda.cuMemGetAddressRange(&base, &bytes, pointer) != CUDA_SUCCESS) return false;
  cuda.cuPointerGetAttribute(&has_ipc, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, pointer);
  *mapping = (struct mapping){(char *)base, bytes, MAPPING_PLAIN, 0};
  if (has_ipc) return true;

  CUmemGenericAllocationHandle handle = 0;
  if (cuda.cuMemRetainAllocationHandle(&handle, mapping->base) != CUDA_SUCCESS) return false;
  cuda.cuMemRelease(handle);
  mapping->kind = MAPPING_BY_DESCRIPTOR;
  return true;
}

static bool export_ticket(const struct device *device, const struct mapping *mapping,
                          struct ticket *ticket) {
  IN_CONTEXT(device->context);
  *ticket = (struct ticket){.bytes = mapping->bytes, .descriptor = -1};
  if (mapping->kind == MAPPING_PLAIN) {
    CUipcMemHandle ipc = {0};
    const CUresult error = cuda.cuIpcGetMemHandle(&ipc, (CUdeviceptr)mapping->base);
    memcpy(ticket->ipc, &ipc, sizeof ipc);
    return error == CUDA_SUCCESS;
  }
  CUmemGenericAllocationHandle handle = 0;
  if (cuda.cuMemRetainAllocationHandle(&handle, mapping->base) != CUDA_SUCCESS) return false;
  const CUresult error = cuda.cuMemExportToShareableHandle(
      &ticket->descriptor, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
  if (error == CUDA_SUCCESS) descriptor_adopt(ticket->descriptor);
  cuda.cuMemRelease(handle);
  return error == CUDA_SUCCESS;
}

static ncclResult_t import_segment(const struct device *device, const struct ticket *ticket,
                                   char *place, struct mapping *mapping) {
  IN_CONTEXT(device->context);
  CUmemGenericAllocationHandle handle = 0;
  TRY(CU(cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)ticket->descriptor,
         CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
  return map(device, handle, ticket->bytes, place, mapping);
}

static ncclResult_t import_ticket(const struct device *device, const struct ticket *ticket,
                                  struct mapping *mapping) {
  if (ticket->descriptor >= 0) return import_segment(device, ticket, NULL, mapping);
  IN_CONTEXT(device->context);
  CUipcMemHandle ipc;
  CUdeviceptr base = 0;
  memcpy(&ipc, ticket->ipc, sizeof ipc);
  TRY(CU(cuIpcOpenMemHandle, &base, ipc, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  *mapping = (struct mapping){(char *)base, ticket->bytes, MAPPING_BY_IPC, 0};
  return ncclSuccess;
}

static bool grant(const struct device *device, const struct device *owner,
                  const struct mapping *mapping) {
  IN_CONTEXT(device->context);
  if (mapping->kind == MAPPING_BY_DESCRIPTOR || mapping->kind == MAPPING_SEGMENT) {
    return allow_access(device, (CUdeviceptr)mapping->base, mapping->bytes) == CUDA_SUCCESS;
  }
  // CUDA does not promise that peer access extends to memory opened by IPC.
  if (mapping->kind == MAPPING_BY_IPC) return false;
  const CUresult error = cuda.cuCtxEnablePeerAccess(owner->context, 0);
  return error == CUDA_SUCCESS || error == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

static ncclResult_t upload(const struct device *device, void *to, const void *from, size_t bytes) {
  IN_CONTEXT(device->context);
  CUstream stream = as_cuda(device)->own_stream;
  TRY(CU(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream));
  return CU(cuStreamSynchronize, stream);
}

static void unpin(const struct device *device, void *host) {
  IN_CONTEXT(device->context);
  cuda.cuMemHostUnregister(host);
}

static ncclResult_t pin(const struct device *device, void *host, size_t bytes, void **on_device) {
  IN_CONTEXT(device->context);
  TRY(CU(cuMemHostRegister, host, bytes,
         CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP));
  CUdeviceptr address = 0;
  const ncclResult_t result = CU(cuMemHostGetDevicePointer, &address, host, 0);
  if (result != ncclSuccess) unpin(device, host);
  *on_device = (void *)address;
  return result;
}

const struct memory_operations cuda_memory = {
    allocate, release, find,  export_ticket, import_ticket,  grant,
    upload,   pin,     unpin, reserve,       import_segment, allocate_segment};
