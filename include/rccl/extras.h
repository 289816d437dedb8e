/* The functions that librccl has and libnccl lacks. Programs include rccl.h. */
#ifndef PARTCCL_RCCL_EXTRAS_H_
#define PARTCCL_RCCL_EXTRAS_H_

#include "../nccl.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ncclAlltoAll with a count and an offset, in elements, for each rank and direction. */
PARTCCL_DECLARE(ncclResult_t, ncclAlltoAllv,
                (const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                 void *recvbuff, const size_t recvcounts[], const size_t rdispls[],
                 ncclDataType_t datatype, ncclComm_t comm, partcclStream_t stream));
/* Older spellings. */
PARTCCL_DECLARE(ncclResult_t, ncclAllToAllv,
                (const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                 void *recvbuff, const size_t recvcounts[], const size_t rdispls[],
                 ncclDataType_t datatype, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, ncclAllToAll,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclComm_t comm, partcclStream_t stream));

/* ncclAllReduce that also takes `count` elements of this rank's `acc` into this rank's result. */
PARTCCL_DECLARE(ncclResult_t, ncclAllReduceWithBias,
                (const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                 ncclRedOp_t op, ncclComm_t comm, partcclStream_t stream, const void *acc));

/* These fail with ncclInvalidUsage. */
typedef int mscclAlgoHandle_t;
PARTCCL_DECLARE(ncclResult_t, mscclLoadAlgo,
                (const char *mscclAlgoFilePath, mscclAlgoHandle_t *mscclAlgoHandle, int rank));
PARTCCL_DECLARE(ncclResult_t, mscclRunAlgo,
                (const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                 void *recvbuff, const size_t recvcounts[], const size_t rdispls[], size_t count,
                 ncclDataType_t datatype, int root, int peer, ncclRedOp_t op,
                 mscclAlgoHandle_t mscclAlgoHandle, ncclComm_t comm, partcclStream_t stream));
PARTCCL_DECLARE(ncclResult_t, mscclUnloadAlgo, (mscclAlgoHandle_t mscclAlgoHandle));

#ifdef __cplusplus
}
#endif

#endif
