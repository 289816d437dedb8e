// Buffers that peers can reach, and the memory that a communicator holds.
#include "api/api.h"
#include "comm/suspension.h"
#include "transport/allocations.h"

API(ncclResult_t, ncclMemAlloc, (void **ptr, size_t size)) {
  REQUIRE_POINTER(ptr);
  *ptr = NULL;
  if (size == 0) return ncclSuccess;
  if (size > PTRDIFF_MAX) return FAIL(ncclInvalidArgument, "%zu bytes cannot be allocated", size);
  struct config config;
  config_load(&config);
  struct device *device = NULL;
  uint64_t green_context = 0;
  TRY(device_open(&config, CURRENT_DEVICE, &device, &green_context));
  return allocation_create(device, size, ptr);
}

API(ncclResult_t, ncclMemFree, (void *ptr)) {
  return ptr ? mapped_free(ptr) : ncclSuccess;
}

API(ncclResult_t, ncclCommRegister, (ncclComm_t comm, void *buff, size_t size, void **handle)) {
  REQUIRE_POINTER(handle);
  *handle = NULL;
  if (size > 0) REQUIRE_POINTER(buff);
  TRY(comm_acquire(comm, API_NAME));
  struct crew *crew = comm->seat->crew;
  struct export *export = NULL;
  ncclResult_t result = ncclSuccess;
  if (size > 0 && comm->registers_buffers && !crew->shape.one_address_space) {
    result = exports_register(&crew->transport.exports, comm->rank, buff, size, &export);
  }
  comm_release(comm);
  *handle = export;
  return result;
}

API(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void *handle)) {
  TRY(comm_acquire(comm, API_NAME));
  const struct seat *seat = comm->seat;
  ncclResult_t result = ncclSuccess;
  // PyTorch passes its windows here too.
  if (windows_include(comm, handle)) {
    result = windows_deregister(comm, handle);
  } else if (handle) {
    result = exports_deregister(&seat->crew->transport.exports, handle, seat->order.done);
  }
  comm_release(comm);
  return result;
}

API(ncclResult_t, ncclCommSuspend, (ncclComm_t comm, int flags)) {
  TRY(group_note(comm_acquire(comm, API_NAME)));
  if (flags == NCCL_SUSPEND_MEM) return group_add_closing_work(comm, &suspending);
  comm_release(comm);
  if (flags == 0) return ncclSuccess;
  return group_note(FAIL(ncclInvalidArgument, "%s: the only flag is NCCL_SUSPEND_MEM, and not %#x",
                         API_NAME, (unsigned)flags));
}

API(ncclResult_t, ncclCommResume, (ncclComm_t comm)) {
  TRY(group_note(comm_acquire(comm, API_NAME)));
  return group_add_closing_work(comm, &resuming);
}

API(ncclResult_t, ncclCommMemStats, (ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value)) {
  REQUIRE_POINTER(value);
  TRY(comm_acquire(comm, API_NAME));
  const ncclResult_t result = comm_memory_figure(comm, stat, value);
  comm_release(comm);
  return result;
}
