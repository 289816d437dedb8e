/* The host functions that NCCL declares in nccl_device.h. Include nccl.h, which brings this file.
 * NCCL's device code does not run on PartCCL; partccl_device.h takes its place. */
#ifndef PARTCCL_NCCL_DEVICE_HOST_H_
#define PARTCCL_NCCL_DEVICE_HOST_H_

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  NCCL_GIN_CONNECTION_NONE = 0,
  NCCL_GIN_CONNECTION_FULL = 1,
  NCCL_GIN_CONNECTION_RAIL = 2,
  NCCL_GIN_CONNECTION_CUSTOM_STRIDE = 3
} ncclGinConnectionType_t;

typedef enum {
  NCCL_GIN_TYPE_NONE = 0,
  NCCL_GIN_TYPE_PROXY = 2,
  NCCL_GIN_TYPE_GDAKI = 3,
  NCCL_GIN_TYPE_GPI = 4,
  NCCL_GIN_TYPE_EFA_GDA = 5,
  NCCL_GIN_MAX_TYPES = 6
} ncclGinType_t;

/* Start from NCCL_COMM_PROPERTIES_INITIALIZER. */
typedef struct ncclCommProperties {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int rank;
  int nRanks;
  int cudaDev;
  int nvmlDev;
  bool deviceApiSupport;
  bool multimemSupport;
  ncclGinType_t ginType;
  int nLsaTeams;
  bool hostRmaSupport;
  ncclGinType_t railedGinType;
  uint64_t commHash;
  int ginMinStride;
  ncclGinConnectionType_t ginConnectionType;
  bool ginSupport[64];
  size_t devCommRuntimeVersionSize;
  bool cftSupport;
  bool cftMulticastSupport;
  bool cftCountedSupport;
} ncclCommProperties_t;

#define NCCL_COMM_PROPERTIES_INITIALIZER \
  {sizeof(ncclCommProperties_t),         \
   NCCL_API_MAGIC,                       \
   NCCL_VERSION_CODE,                    \
   0,                                    \
   0,                                    \
   0,                                    \
   0,                                    \
   false,                                \
   false,                                \
   NCCL_GIN_TYPE_NONE,                   \
   0,                                    \
   false,                                \
   NCCL_GIN_TYPE_NONE,                   \
   0,                                    \
   0,                                    \
   NCCL_GIN_CONNECTION_NONE,             \
   {false},                              \
   0,                                    \
   false,                                \
   false,                                \
   false}

PARTCCL_DECLARE(ncclResult_t, ncclCommQueryProperties,
                (ncclComm_t comm, ncclCommProperties_t *props));

/* Evenly spaced ranks of a communicator, of which the caller is number `rank`. */
typedef struct ncclTeam {
  int nRanks;
  int rank;
  int stride;
} ncclTeam_t;

typedef enum {
  NCCL_CFT_TEAM_FLAT = 0,
  NCCL_CFT_TEAM_HIER_MULTIMEM = 1,
  NCCL_CFT_TEAM_HIER_LSA = 2
} ncclCftTeamMode_t;

PARTCCL_DECLARE(ncclTeam_t, ncclTeamWorld, (ncclComm_t comm));
/* The ranks that load from and store to each other's windows. */
PARTCCL_DECLARE(ncclTeam_t, ncclTeamLsa, (ncclComm_t comm));
/* The ranks with the caller's place in their own such team. */
PARTCCL_DECLARE(ncclTeam_t, ncclTeamRail, (ncclComm_t comm));
PARTCCL_DECLARE(ncclTeam_t, ncclTeamCft, (ncclComm_t comm, ncclCftTeamMode_t mode));
PARTCCL_DECLARE(ncclTeam_t, ncclTeamCftMultimem, (ncclComm_t comm));
PARTCCL_DECLARE(int, ncclTeamRankToWorld, (ncclComm_t comm, ncclTeam_t team, int rank));
PARTCCL_DECLARE(int, ncclTeamRankToLsa, (ncclComm_t comm, ncclTeam_t team, int rank));

/* Where this rank's device sees a byte of a peer's part of a window. */
PARTCCL_DECLARE(ncclResult_t, ncclGetPeerDevicePointer,
                (ncclWindow_t window, size_t offset, int peer, void **outPtr));
PARTCCL_DECLARE(ncclResult_t, ncclGetLsaDevicePointer,
                (ncclWindow_t window, size_t offset, int lsaRank, void **outPtr));

/* The 8-byte slots that `maxElts` elements of `maxEltSize` bytes take. */
PARTCCL_DECLARE(int, ncclLLA2ACalcSlots, (int maxElts, int maxEltSize));

/* The rest fail with ncclInvalidUsage, so most of their types stay incomplete. */
typedef struct ncclDevComm ncclDevComm_t;
typedef struct ncclDevCommRequirements ncclDevCommRequirements_t;
typedef struct ncclDevResourceRequirements ncclDevResourceRequirements_t;
typedef struct ncclLsaBarrierHandle ncclLsaBarrierHandle_t;
typedef struct ncclGinBarrierHandle ncclGinBarrierHandle_t;
typedef struct ncclLLA2AHandle ncclLLA2AHandle_t;
struct ncclGinOutboxHandle;
struct ncclGinInboxA2AHandle;
typedef uint32_t ncclCftLeId;
typedef struct ncclMultimemHandle {
  void *mcBasePtr;
} ncclMultimemHandle_t;

PARTCCL_DECLARE(ncclResult_t, ncclDevCommCreate,
                (ncclComm_t comm, const ncclDevCommRequirements_t *reqs,
                 ncclDevComm_t *outDevComm));
PARTCCL_DECLARE(ncclResult_t, ncclDevCommDestroy, (ncclComm_t comm, const ncclDevComm_t *devComm));
PARTCCL_DECLARE(ncclResult_t, ncclLsaBarrierCreateRequirement,
                (ncclTeam_t team, int nBarriers, ncclLsaBarrierHandle_t *outHandle,
                 ncclDevResourceRequirements_t *outReq));
PARTCCL_DECLARE(ncclResult_t, ncclGinBarrierCreateRequirement,
                (ncclComm_t comm, ncclTeam_t team, int nBarriers, ncclGinBarrierHandle_t *outHandle,
                 ncclDevResourceRequirements_t *outReq));
PARTCCL_DECLARE(ncclResult_t, ncclLLA2ACreateRequirement,
                (int nBlocks, int nSlots, ncclLLA2AHandle_t *outHandle,
                 ncclDevResourceRequirements_t *outReq));
PARTCCL_DECLARE(ncclResult_t, ncclGinOutboxCreateRequirement,
                (int nBlocks, int sizeLog2, struct ncclGinOutboxHandle *outHandle,
                 ncclDevResourceRequirements_t *outReq));
PARTCCL_DECLARE(ncclResult_t, ncclGinInboxA2ACreateRequirement,
                (ncclTeam_t peers, int nBlocks, int sizeLog2,
                 struct ncclGinInboxA2AHandle *outHandle, ncclDevResourceRequirements_t *outReq));
PARTCCL_DECLARE(ncclResult_t, ncclGetLsaMultimemDevicePointer,
                (ncclWindow_t window, size_t offset, void **outPtr));
PARTCCL_DECLARE(ncclResult_t, ncclGetMultimemDevicePointer,
                (ncclWindow_t window, size_t offset, ncclMultimemHandle_t multimem, void **outPtr));
PARTCCL_DECLARE(ncclResult_t, ncclGetMultimemDeviceLeInfo,
                (ncclWindow_t window, size_t offset, ncclCftLeId *leId, size_t *leOffset));
PARTCCL_DECLARE(ncclResult_t, ncclGetCftDeviceLeInfo,
                (ncclWindow_t window, size_t offset, int peerCft, ncclTeam_t cftTeam,
                 ncclCftLeId *leId, size_t *leOffset));
PARTCCL_DECLARE(ncclResult_t, ncclGetPeerDeviceLeInfo,
                (ncclWindow_t window, size_t offset, int peerWorld, ncclCftLeId *leId,
                 size_t *leOffset));

#ifdef __cplusplus
}
#endif

#endif
