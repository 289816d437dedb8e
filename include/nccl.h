/* PartCCL's NCCL interface. Types and values match NCCL 2.32.3 bit for bit. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Programs expect this header to bring the vendor's runtime with it. Where there is none, or
 * PARTCCL_NO_VENDOR_HEADERS is defined, only the stream and event types are declared. */
#ifdef RCCL_H_
#if !defined(PARTCCL_NO_VENDOR_HEADERS) && (defined(__HIP_PLATFORM_AMD__) || defined(__HIP__)) && \
    __has_include(<hip/hip_runtime.h>)
#include <hip/hip_runtime.h>
#ifdef __HIP__
#include <hip/hip_fp16.h>
#endif
#endif
typedef struct ihipStream_t *hipStream_t;
typedef hipStream_t partcclStream_t;
typedef struct ihipEvent_t *hipEvent_t;
typedef hipEvent_t partcclEvent_t;
#else
#if !defined(PARTCCL_NO_VENDOR_HEADERS) && __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#ifdef __cplusplus
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif
#endif
typedef struct CUstream_st *cudaStream_t;
typedef cudaStream_t partcclStream_t;
typedef struct CUevent_st *cudaEvent_t;
typedef cudaEvent_t partcclEvent_t;
#endif

#define NCCL_MAJOR 2
#define NCCL_MINOR 32
#define NCCL_PATCH 3
#define NCCL_SUFFIX ""
#define NCCL_VERSION_CODE 23203
/* Releases up to 2.8 used a shorter code. */
#define NCCL_VERSION(major, minor, patch) \
  (((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000)) + ((minor) * 100) + (patch))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ncclComm *ncclComm_t;
typedef struct ncclWindow_vidmem *ncclWindow_t;
#define NCCL_COMM_NULL NULL

#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1,
  ncclSystemError = 2,
  ncclInternalError = 3,
  ncclInvalidArgument = 4,
  ncclInvalidUsage = 5,
  ncclRemoteError = 6,
  ncclInProgress = 7,
  ncclTimeout = 8,
  ncclNumResults = 9
} ncclResult_t;

typedef enum {
  ncclInt8 = 0,
  ncclChar = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclInt = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclHalf = 6,
  ncclFloat32 = 7,
  ncclFloat = 7,
  ncclFloat64 = 8,
  ncclDouble = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12
} ncclDataType_t;

/* Values from ncclNumOps up are handles made by ncclRedOpCreatePreMulSum. */
typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5,
  ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

typedef enum {
  ncclScalarDevice = 0,       /* read when the collective runs */
  ncclScalarHostImmediate = 1 /* read when the operator is created */
} ncclScalarResidence_t;

#define NCCL_API_MAGIC 0xcafebeef
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_UNDEF_FLOAT (-1.0F)

#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0x00
#define NCCL_SHRINK_ABORT 0x01 /* ends the parent's calls first */
#define NCCL_REVOKE_DEFAULT 0x00
#define NCCL_SUSPEND_MEM 0x01

typedef enum {
  ncclStatGpuMemSuspend = 0,   /* bytes that ncclCommSuspend gives back */
  ncclStatGpuMemSuspended = 1, /* 1 while suspended, otherwise 0 */
  ncclStatGpuMemPersist = 2,   /* bytes that it keeps */
  ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;

/* No flag has an effect, and windows may have any alignment. */
#define NCCL_WIN_DEFAULT 0x00
#define NCCL_WIN_COLL_SYMMETRIC 0x01
#define NCCL_WIN_STRICT_ORDERING 0x02
#define NCCL_WIN_GIN_ONLY 0x04
#define NCCL_WIN_CFT_COUNTED 0x08
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096

/* For opCnt more signals from a peer than this rank's earlier waits have taken. */
typedef struct {
  int opCnt;
  int peer;
  int sigIdx;
  int ctx;
} ncclWaitSignalDesc_t;

#define NCCL_CTA_POLICY_DEFAULT 0x00
#define NCCL_CTA_POLICY_EFFICIENCY 0x01
#define NCCL_CTA_POLICY_ZERO 0x02

typedef enum {
  ncclHostCftDefault = NCCL_CONFIG_UNDEF_INT,
  ncclHostCftEnable = 1,
  ncclHostCftDisable = 2,
  ncclHostCftFallback = 3
} ncclHostCftMode_t;

typedef enum {
  ncclNvlsHostModeDefault = NCCL_CONFIG_UNDEF_INT,
  ncclNvlsHostModeEnable = 0,
  ncclNvlsHostModeDisableTransport = 1,
  ncclNvlsHostModeDisableSymmetricMultimem = 2,
  ncclNvlsHostModeDisable = INT_MAX
} ncclNvlsHostMode_t;

/* Start from NCCL_CONFIG_INITIALIZER. docs/compatibility.md says which fields have an effect. */
typedef struct ncclConfig_v23100 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking;
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs;
  const char *netName;
  int splitShare;
  int trafficClass;
  const char *commName;
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
  int nChannelsPerNetPeer;
  int nvlinkCentricSched;
  int graphUsageMode;
  int numRmaCtx;
  int maxP2pPeers;
  int graphStreamOrdering;
  int launchOrderImplicit;
  int numRmaSig;
  int rmaEagerInit;
  int hostCftMode;
  int nvlsHostMode;
} ncclConfig_t;

#define PARTCCL_UNSET_2 NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT
#define PARTCCL_UNSET_4 PARTCCL_UNSET_2, PARTCCL_UNSET_2
#define NCCL_CONFIG_INITIALIZER                                                    \
  {sizeof(ncclConfig_t),  NCCL_API_MAGIC,  NCCL_VERSION_CODE,     PARTCCL_UNSET_4, \
   NCCL_CONFIG_UNDEF_PTR, PARTCCL_UNSET_2, NCCL_CONFIG_UNDEF_PTR, PARTCCL_UNSET_4, \
   PARTCCL_UNSET_4,       PARTCCL_UNSET_4, PARTCCL_UNSET_2,       NCCL_CONFIG_UNDEF_INT}

/* A list of options for other libraries. PartCCL defines none. */
typedef struct ncclConfigExt {
  struct ncclConfigExt *next;
  struct {
    int vendorId;
    int optionId;
  } key;
  union {
    int i;
    const char *s;
    void *raw;
  } val;
} ncclConfigExt_t;

/* For one call, and the same on every rank. Start from NCCL_COLLCONFIG_INITIALIZER. */
typedef struct ncclCollConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  ncclConfigExt_t *ext;
  int minCTAs;
  int maxCTAs;
  int nvlsCTAs;
  int cgaClusterSize;
  const char *algSelection;
  int forceAlgSelection; /* 1: a selection that cannot be met is an error */
  int CTAPolicy;
  uint64_t userProfilerTag;
  partcclEvent_t launchCompletionEvent;
} ncclCollConfig_t;

#define NCCL_COLLCONFIG_INITIALIZER \
  {sizeof(ncclCollConfig_t),        \
   NCCL_API_MAGIC,                  \
   NCCL_VERSION_CODE,               \
   NCCL_CONFIG_UNDEF_PTR,           \
   PARTCCL_UNSET_4,                 \
   NCCL_CONFIG_UNDEF_PTR,           \
   1,                               \
   NCCL_CONFIG_UNDEF_INT,           \
   0,                               \
   NCCL_CONFIG_UNDEF_PTR}

typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime; /* in microseconds */
} ncclSimInfo_t;

#define PARTCCL_SIM_INFO_MAGIC 0x74685283
#define NCCL_SIM_INFO_INITIALIZER \
  {sizeof(ncclSimInfo_t), PARTCCL_SIM_INFO_MAGIC, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}

typedef enum { NCCL_ENCRYPTION_MODE_NONE = 0, NCCL_ENCRYPTION_MODE_PSK = 1 } ncclEncryptionMode_t;

typedef struct ncclEncryptionConfig_v23200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int mode;
  const char *psk;
} ncclEncryptionConfig_t;

#define NCCL_ENCRYPTION_CONFIG_INITIALIZER                                                       \
  {sizeof(ncclEncryptionConfig_t), NCCL_API_MAGIC, NCCL_VERSION_CODE, NCCL_ENCRYPTION_MODE_NONE, \
   NCCL_CONFIG_UNDEF_PTR}

typedef struct ncclParamHandle *ncclParamHandle_t;

/* Every ncclX is a weak symbol, and pncclX is the same function, for profilers to call. */
#define PARTCCL_DECLARE(result, name, parameters) \
  result name parameters;                         \
  result p##name parameters

PARTCCL_DECLARE(ncclResult_t, ncclGetVersion, (int *version));
PARTCCL_DECLARE(const char *, ncclGetErrorString, (ncclResult_t result));
/* The text of the process's latest error. `comm` is not used and may be NULL. */
PARTCCL_DECLARE(const char *, ncclGetLastError, (ncclComm_t comm));
/* Reads the variables that control logging again. */
PARTCCL_DECLARE(void, ncclResetDebugInit, (void));
/* Accepts only NCCL_ENCRYPTION_MODE_NONE. */
PARTCCL_DECLARE(ncclResult_t, ncclSetEncryption, (const ncclEncryptionConfig_t *config));

/* Call once, and hand the id to every rank. The caller must live until they all have joined. */
PARTCCL_DECLARE(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * uniqueId));

/* Joins as `rank`, on the current device or green context, and waits for the other ranks. A thread
 * that creates several ranks does so inside a group. */
PARTCCL_DECLARE(ncclResult_t, ncclCommInitRank,
                (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank));
PARTCCL_DECLARE(ncclResult_t, ncclCommInitRankConfig,
                (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank,
                 ncclConfig_t *config));
/* Every rank passes the same `nId` ids, in the same order. */
PARTCCL_DECLARE(ncclResult_t, ncclCommInitRankScalable,
                (ncclComm_t * newcomm, int nranks, int myrank, int nId, ncclUniqueId *commIds,
                 ncclConfig_t *config));
/* Creates all `ndev` ranks: rank i on device devlist[i], or on device i if devlist is NULL. */
PARTCCL_DECLARE(ncclResult_t, ncclCommInitAll, (ncclComm_t * comms, int ndev, const int *devlist));

/* Collective. Ranks of one color form a communicator, ordered by key; NCCL_SPLIT_NOCOLOR gets NULL.
 * Here and in ncclCommShrink, a NULL config stands for the parent's. */
PARTCCL_DECLARE(ncclResult_t, ncclCommSplit,
                (ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config));
/* Called by the ranks that stay, which keep their order. */
PARTCCL_DECLARE(ncclResult_t, ncclCommShrink,
                (ncclComm_t comm, int *excludeRanksList, int excludeRanksCount, ncclComm_t *newcomm,
                 ncclConfig_t *config, int shrinkFlags));
/* An id for one ncclCommGrow. */
PARTCCL_DECLARE(ncclResult_t, ncclCommGetUniqueId, (ncclComm_t comm, ncclUniqueId *uniqueId));
/* Members pass their comm and rank -1. Newcomers pass a NULL comm, the id and their rank. */
PARTCCL_DECLARE(ncclResult_t, ncclCommGrow,
                (ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                 ncclComm_t *newcomm, ncclConfig_t *config));

/* Waits for this rank's calls to end; no more can be made. */
PARTCCL_DECLARE(ncclResult_t, ncclCommFinalize, (ncclComm_t comm));
/* Waits for this rank's calls to end, and frees it. */
PARTCCL_DECLARE(ncclResult_t, ncclCommDestroy, (ncclComm_t comm));
/* Ends this rank's calls without help from its peers, and frees it. */
PARTCCL_DECLARE(ncclResult_t, ncclCommAbort, (ncclComm_t comm));
/* Ends this rank's calls. The communicator can then be split, shrunk or destroyed. */
PARTCCL_DECLARE(ncclResult_t, ncclCommRevoke, (ncclComm_t comm, int revokeFlags));

/* Gives back device memory. No operation can be called until ncclCommResume. */
PARTCCL_DECLARE(ncclResult_t, ncclCommSuspend, (ncclComm_t comm, int flags));
PARTCCL_DECLARE(ncclResult_t, ncclCommResume, (ncclComm_t comm));
PARTCCL_DECLARE(ncclResult_t, ncclCommMemStats,
                (ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value));

PARTCCL_DECLARE(ncclResult_t, ncclCommGetAsyncError, (ncclComm_t comm, ncclResult_t *asyncError));
PARTCCL_DECLARE(ncclResult_t, ncclCommCount, (ncclComm_t comm, int *count));
PARTCCL_DECLARE(ncclResult_t, ncclCommCuDevice, (ncclComm_t comm, int *device));
PARTCCL_DECLARE(ncclResult_t, ncclCommUserRank, (ncclComm_t comm, int *rank));

/* Memory that ranks in other processes can reach without registration. */
PARTCCL_DECLARE(ncclResult_t, ncclMemAlloc, (void **ptr, size_t size));
PARTCCL_DECLARE(ncclResult_t, ncclMemFree, (void *ptr));

/* Lets the other ranks reach a buffer. Not collective. Deregister it before freeing it. */
PARTCCL_DECLARE(ncclResult_t, ncclCommRegister,
                (ncclComm_t comm, void *buff, size_t size, void **handle));
PARTCCL_DECLARE(ncclResult_t, ncclCommDeregister, (ncclComm_t comm, void *handle));

/* Makes a buffer this rank's part of a window, into which peers can put. Collective: all ranks
 * register their windows in the same order. In a group, *win is written by the group's end. */
PARTCCL_DECLARE(ncclResult_t, ncclCommWindowRegister,
                (ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win, int winFlags));
/* Not collective. */
PARTCCL_DECLARE(ncclResult_t, ncclCommWindowDeregister, (ncclComm_t comm, ncclWindow_t win));
PARTCCL_DECLARE(ncclResult_t, ncclWinGetUserPtr,
                (ncclComm_t comm, ncclWindow_t win, void **outUserPtr));

/* A sum in which this rank's input is first multiplied by *scalar. */
PARTCCL_DECLARE(ncclResult_t, ncclRedOpCreatePreMulSum,
                (ncclRedOp_t * op, void *scalar, ncclDataType_t datatype,
                 ncclScalarResidence_t residence, ncclComm_t comm));
PARTCCL_DECLARE(ncclResult_t, ncclRedOpDestroy, (ncclRedOp_t op, ncclComm_t comm));

/* The collectives. Counts are in elements, and where there are pieces they count one piece. On the
 * CPU back end `stream` is NULL and the call blocks. A NULL `config` changes nothing. */

/* In place when sendbuff == recvbuff. */
PARTCCL_DECLARE(ncclResult_t, ncclAllReduce,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclAllReduceConfig,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream,
                 const ncclCollConfig_t *config));

/* Only the root's recvbuff is used. In place when sendbuff == recvbuff. */
PARTCCL_DECLARE(ncclResult_t, ncclReduce,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclRedOp_t op, int root, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclReduceConfig,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclRedOp_t op, int root, ncclComm_t comm, partcclStream_t stream,
                 const ncclCollConfig_t *config));

/* Only the root's sendbuff is used. In place when sendbuff == recvbuff. */
PARTCCL_DECLARE(ncclResult_t, ncclBroadcast,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 int root, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclBroadcastConfig,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 int root, ncclComm_t comm, partcclStream_t stream,
                 const ncclCollConfig_t *config));
PARTCCL_DECLARE(ncclResult_t, ncclBcast,
                (void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                 partcclStream_t stream));

/* Rank i gets piece i of the result. In place when recvbuff is this rank's piece of sendbuff. */
PARTCCL_DECLARE(ncclResult_t, ncclReduceScatter,
                (const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
                 ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclReduceScatterConfig,
                (const void *sendbuff, void *recvbuff, size_t recvcount, ncclDataType_t datatype,
                 ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream,
                 const ncclCollConfig_t *config));

/* Piece i of recvbuff comes from rank i. In place when sendbuff is this rank's piece. */
PARTCCL_DECLARE(ncclResult_t, ncclAllGather,
                (const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                 ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclAllGatherConfig,
                (const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                 ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config));

/* Piece i of sendbuff goes to rank i, and piece i of recvbuff comes from it. */
PARTCCL_DECLARE(ncclResult_t, ncclAlltoAll,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclAlltoAllConfig,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclComm_t comm, partcclStream_t stream, const ncclCollConfig_t *config));

/* Piece i of the root's recvbuff comes from rank i. In place when sendbuff is the root's piece. */
PARTCCL_DECLARE(ncclResult_t, ncclGather,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 int root, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclGatherConfig,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 int root, ncclComm_t comm, partcclStream_t stream,
                 const ncclCollConfig_t *config));

/* Piece i of the root's sendbuff goes to rank i. In place when recvbuff is the root's piece. */
PARTCCL_DECLARE(ncclResult_t, ncclScatter,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 int root, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclScatterConfig,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 int root, ncclComm_t comm, partcclStream_t stream,
                 const ncclCollConfig_t *config));

/* Sends and receives that depend on each other go in one group. */
PARTCCL_DECLARE(ncclResult_t, ncclSend,
                (const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                 ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclRecv,
                (void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                 partcclStream_t stream));

/* Copies into a peer's part of a window, from a byte offset on, and then signals the peer.
 * `peerWin` is the caller's own handle. `ctx` and `flags` are 0. */
PARTCCL_DECLARE(ncclResult_t, ncclPutSignal,
                (const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                 ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                 unsigned int flags, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclSignal,
                (int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm,
                 partcclStream_t stream));
/* Holds the stream until the signals have come, and with them the data that was put before. */
PARTCCL_DECLARE(ncclResult_t, ncclWaitSignal,
                (int nDesc, ncclWaitSignalDesc_t *signalDescs, ncclComm_t comm,
                 partcclStream_t stream));

/* Groups belong to a thread and nest. Their work starts at the outermost end. */
PARTCCL_DECLARE(ncclResult_t, ncclGroupStart, (void));
PARTCCL_DECLARE(ncclResult_t, ncclGroupEnd, (void));
/* Ends a group without running its operations, and estimates their time. */
PARTCCL_DECLARE(ncclResult_t, ncclGroupSimulateEnd, (ncclSimInfo_t * simInfo));

/* The library's settings, by the name of their variable. A handle needs no freeing. */
PARTCCL_DECLARE(ncclResult_t, ncclParamBind, (ncclParamHandle_t * out, const char *key));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetI8, (ncclParamHandle_t h, int8_t *out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetI16, (ncclParamHandle_t h, int16_t *out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetI32, (ncclParamHandle_t h, int32_t *out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetI64, (ncclParamHandle_t h, int64_t *out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetU8, (ncclParamHandle_t h, uint8_t *out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetU16, (ncclParamHandle_t h, uint16_t *out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetU32, (ncclParamHandle_t h, uint32_t *out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetU64, (ncclParamHandle_t h, uint64_t *out));
/* The value's bytes. */
PARTCCL_DECLARE(ncclResult_t, ncclParamGet, (ncclParamHandle_t h, void *out, int maxLen, int *len));
/* What these three return lasts until the thread calls the same function again. */
PARTCCL_DECLARE(ncclResult_t, ncclParamGetStr, (ncclParamHandle_t h, const char **out));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetParameter,
                (const char *key, const char **value, int *valueLen));
PARTCCL_DECLARE(ncclResult_t, ncclParamGetAllParameterKeys, (const char ***table, int *tableLen));
/* Writes every setting to the log. */
PARTCCL_DECLARE(void, ncclParamDumpAll, (void));

#ifdef __cplusplus
}
#endif

#include "partccl/nccl_device_host.h"

#endif
