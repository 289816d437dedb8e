// What NCCL and RCCL have and PartCCL lacks. Programs import these names, and so must find them.
#include "api/api.h"
#include "rccl/extras.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter)

static const char no_device_api[] =
    "NCCL's device API is not supported, as ncclCommQueryProperties says. For calls in a kernel, "
    "see partccl_device.h";
static const char no_multimem[] = "multimem (NVLink multicast) is not supported";
static const char no_fabric[] = "CFT (compute fabric) endpoints are not supported";
static const char no_msccl[] = "MSCCL algorithms are not supported. Call the collective itself";

#define REFUSE(reason) FAIL(ncclInvalidUsage, "%s: %s", API_NAME, (reason))

API(ncclResult_t, ncclDevCommCreate,
    (ncclComm_t comm, const ncclDevCommRequirements_t *reqs, ncclDevComm_t *outDevComm)) {
  return REFUSE(no_device_api);
}

API(ncclResult_t, ncclDevCommDestroy, (ncclComm_t comm, const ncclDevComm_t *devComm)) {
  return REFUSE(no_device_api);
}

API(ncclResult_t, ncclLsaBarrierCreateRequirement,
    (ncclTeam_t team, int nBarriers, ncclLsaBarrierHandle_t *outHandle,
     ncclDevResourceRequirements_t *outReq)) {
  return REFUSE(no_device_api);
}

API(ncclResult_t, ncclGinBarrierCreateRequirement,
    (ncclComm_t comm, ncclTeam_t team, int nBarriers, ncclGinBarrierHandle_t *outHandle,
     ncclDevResourceRequirements_t *outReq)) {
  return REFUSE(no_device_api);
}

API(ncclResult_t, ncclLLA2ACreateRequirement,
    (int nBlocks, int nSlots, ncclLLA2AHandle_t *outHandle,
     ncclDevResourceRequirements_t *outReq)) {
  return REFUSE(no_device_api);
}

API(ncclResult_t, ncclGinOutboxCreateRequirement,
    (int nBlocks, int sizeLog2, struct ncclGinOutboxHandle *outHandle,
     ncclDevResourceRequirements_t *outReq)) {
  return REFUSE(no_device_api);
}

API(ncclResult_t, ncclGinInboxA2ACreateRequirement,
    (ncclTeam_t peers, int nBlocks, int sizeLog2, struct ncclGinInboxA2AHandle *outHandle,
     ncclDevResourceRequirements_t *outReq)) {
  return REFUSE(no_device_api);
}

// Callers that ignore the result take a NULL pointer to mean no multimem.
API(ncclResult_t, ncclGetLsaMultimemDevicePointer,
    (ncclWindow_t window, size_t offset, void **outPtr)) {
  if (outPtr) *outPtr = NULL;
  return REFUSE(no_multimem);
}

API(ncclResult_t, ncclGetMultimemDevicePointer,
    (ncclWindow_t window, size_t offset, ncclMultimemHandle_t multimem, void **outPtr)) {
  if (outPtr) *outPtr = NULL;
  return REFUSE(no_multimem);
}

API(ncclResult_t, ncclGetMultimemDeviceLeInfo,
    (ncclWindow_t window, size_t offset, ncclCftLeId *leId, size_t *leOffset)) {
  return REFUSE(no_fabric);
}

API(ncclResult_t, ncclGetCftDeviceLeInfo,
    (ncclWindow_t window, size_t offset, int peerCft, ncclTeam_t cftTeam, ncclCftLeId *leId,
     size_t *leOffset)) {
  return REFUSE(no_fabric);
}

API(ncclResult_t, ncclGetPeerDeviceLeInfo,
    (ncclWindow_t window, size_t offset, int peerWorld, ncclCftLeId *leId, size_t *leOffset)) {
  return REFUSE(no_fabric);
}

API(ncclResult_t, mscclLoadAlgo,
    (const char *mscclAlgoFilePath, mscclAlgoHandle_t *mscclAlgoHandle, int rank)) {
  return REFUSE(no_msccl);
}

API(ncclResult_t, mscclRunAlgo,
    (const void *sendbuff, const size_t sendcounts[], const size_t sdispls[], void *recvbuff,
     const size_t recvcounts[], const size_t rdispls[], size_t count, ncclDataType_t datatype,
     int root, int peer, ncclRedOp_t op, mscclAlgoHandle_t mscclAlgoHandle, ncclComm_t comm,
     partcclStream_t stream)) {
  return REFUSE(no_msccl);
}

API(ncclResult_t, mscclUnloadAlgo, (mscclAlgoHandle_t mscclAlgoHandle)) {
  return REFUSE(no_msccl);
}

// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)

API(ncclResult_t, ncclSetEncryption, (const ncclEncryptionConfig_t *config)) {
  if (!config) return ncclSuccess;  // asks for plain text
  if (config->size < sizeof *config || config->magic != NCCL_API_MAGIC) {
    return FAIL(ncclInvalidArgument,
                "the config was not set up with NCCL_ENCRYPTION_CONFIG_INITIALIZER");
  }
  if (config->mode == NCCL_ENCRYPTION_MODE_NONE) return ncclSuccess;
  if (config->mode == NCCL_ENCRYPTION_MODE_PSK) {
    return REFUSE("encryption is not supported, and sockets carry plain text");
  }
  return FAIL(ncclInvalidArgument, "%d is not a mode of encryption", config->mode);
}
