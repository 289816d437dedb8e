/* PartCCL's NCCL interface. Types and values match NCCL 2.32.3 bit for bit. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Programs expect this header to bring the vendor's runtime with it. Where there is none, or
 * PARTCCL_NO_VENDOR_HEADERS is defined, only the stream type is declared. */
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

/* Start from NCCL_CONFIG_INITIALIZER. docs/api.md says which fields have an effect. */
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

/* Every ncclX is a weak symbol, and pncclX is the same function, for profilers to call. */
#define PARTCCL_DECLARE(result, name, parameters) \
  result name parameters;                         \
  result p##name parameters

PARTCCL_DECLARE(ncclResult_t, ncclGetVersion, (int *version));
PARTCCL_DECLARE(const char *, ncclGetErrorString, (ncclResult_t result));
/* The text of the process's latest error. `comm` is not used and may be NULL. */
PARTCCL_DECLARE(const char *, ncclGetLastError, (ncclComm_t comm));

/* Call once, and hand the id to every rank. The caller must live until they all have joined. */
PARTCCL_DECLARE(ncclResult_t, ncclGetUniqueId, (ncclUniqueId * uniqueId));

/* Joins as `rank`, on the current device or green context, and waits for the other ranks. A thread
 * that creates several ranks does so inside a group. */
PARTCCL_DECLARE(ncclResult_t, ncclCommInitRank,
                (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank));
PARTCCL_DECLARE(ncclResult_t, ncclCommInitRankConfig,
                (ncclComm_t * comm, int nranks, ncclUniqueId commId, int rank,
                 ncclConfig_t *config));
/* Creates all `ndev` ranks: rank i on device devlist[i], or on device i if devlist is NULL. */
PARTCCL_DECLARE(ncclResult_t, ncclCommInitAll, (ncclComm_t * comms, int ndev, const int *devlist));

/* Waits for this rank's calls to end; no more can be made. */
PARTCCL_DECLARE(ncclResult_t, ncclCommFinalize, (ncclComm_t comm));
/* Waits for this rank's calls to end, and frees it. */
PARTCCL_DECLARE(ncclResult_t, ncclCommDestroy, (ncclComm_t comm));
/* Ends this rank's calls without help from its peers, and frees it. */
PARTCCL_DECLARE(ncclResult_t, ncclCommAbort, (ncclComm_t comm));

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

/* In place when sendbuff == recvbuff. On the CPU back end `stream` is NULL and the call blocks. */
PARTCCL_DECLARE(ncclResult_t, ncclAllReduce,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream));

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

#ifdef __cplusplus
}
#endif

#endif
