// Windows, and the handles that kernels take.
#include "api/api.h"
#include "comm/window_directory.h"
#include "partccl.h"

static ncclResult_t check_window(struct ncclComm *comm, const void *buffer, size_t bytes,
                                 const ncclWindow_t *handle) {
  if (!handle) return FAIL(ncclInvalidArgument, "the place for the window is NULL");
  if (!buffer && bytes > 0) return FAIL(ncclInvalidArgument, "the window's buffer is NULL");
  if (bytes > PTRDIFF_MAX) return FAIL(ncclInvalidArgument, "%zu bytes are no window", bytes);
  return comm_check_usable(comm);
}

API(ncclResult_t, ncclCommWindowRegister,
    (ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win, int winFlags)) {
  (void)winFlags;
  if (win) *win = NULL;
  TRY(group_note(comm_acquire(comm, API_NAME)));
  return group_add_registration(comm, buff, size, win, check_window(comm, buff, size, win));
}

API(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t win)) {
  TRY(comm_acquire(comm, API_NAME));
  const ncclResult_t result = win ? windows_deregister(comm, win) : ncclSuccess;
  comm_release(comm);
  return result;
}

API(ncclResult_t, ncclWinGetUserPtr, (ncclComm_t comm, ncclWindow_t win, void **outUserPtr)) {
  REQUIRE_POINTER(outUserPtr);
  TRY(comm_acquire(comm, API_NAME));
  struct held_window *held = NULL;
  const ncclResult_t result = held_window_acquire(comm, win, &held);
  if (result == ncclSuccess) {
    *outUserPtr = window_part_buffer(held->window, comm->rank);
    held_window_release(held);
  }
  comm_release(comm);
  return result;
}

API(ncclResult_t, ncclGetPeerDevicePointer,
    (ncclWindow_t window, size_t offset, int peer, void **outPtr)) {
  REQUIRE_POINTER(outPtr);
  return window_directory_locate(window, peer, offset, outPtr);
}

// The load-store team has all ranks.
API(ncclResult_t, ncclGetLsaDevicePointer,
    (ncclWindow_t window, size_t offset, int lsaRank, void **outPtr)) {
  REQUIRE_POINTER(outPtr);
  return window_directory_locate(window, lsaRank, offset, outPtr);
}

static ncclResult_t check_device_request(int layout, struct ncclComm *comm, const void *handle) {
  if (layout != PARTCCL_PORT_LAYOUT) {
    return FAIL(ncclInvalidUsage,
                "the program was compiled for layout %d of partccl_device.h, and this library has "
                "layout %d. Compile it against this library's headers",
                layout, PARTCCL_PORT_LAYOUT);
  }
  if (!handle) return FAIL(ncclInvalidArgument, "the place for the device's handle is NULL");
  TRY(one_sided_check(comm->seat));
  return comm_check_usable(comm);
}

ncclResult_t partcclGetDevCommOfLayout(int layout, ncclComm_t comm, partcclDevComm_t *devComm) {
  TRY(comm_acquire(comm, "partcclGetDevComm"));
  const ncclResult_t result = check_device_request(layout, comm, devComm);
  if (result == ncclSuccess) {
    *devComm = (partcclDevComm_t){one_sided_open_port(comm->seat), comm->rank, comm->rank_count};
  }
  comm_release(comm);
  return result;
}

ncclResult_t partcclGetDevWindowOfLayout(int layout, ncclComm_t comm, ncclWindow_t win,
                                         partcclDevWindow_t *devWindow) {
  TRY(comm_acquire(comm, "partcclGetDevWindow"));
  struct held_window *held = NULL;
  ncclResult_t result = check_device_request(layout, comm, devWindow);
  if (result == ncclSuccess) result = held_window_acquire(comm, win, &held);
  if (result == ncclSuccess) {
    result = held_window_table(comm, held, &devWindow->parts);
    held_window_release(held);
  }
  comm_release(comm);
  return result;
}
