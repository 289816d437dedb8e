/* PartCCL's additions to NCCL's interface: the handles that partccl_device.h takes. */
#ifndef PARTCCL_H_
#define PARTCCL_H_

#if defined(__HIP_PLATFORM_AMD__) || defined(__HIP__)
#include "rccl/rccl.h"
#else
#include "nccl.h"
#endif
#include "partccl/port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Pass these to kernels by value. Each belongs to one rank, and needs no freeing. */
typedef struct {
  partcclPort_t *port;
  int rank;
  int nRanks;
} partcclDevComm_t;

typedef struct {
  char *base;
  uint64_t bytes;
} partcclWindowPart_t;

typedef struct {
  const partcclWindowPart_t *parts; /* by rank, in device memory */
} partcclDevWindow_t;

/* Neither is collective. Both fail with ncclInvalidUsage if the communicator has no one-sided
 * calls, or the program was compiled against the headers of a library with other structs. */

/* Valid until the communicator is destroyed or aborted. */
#define partcclGetDevComm(comm, devComm) \
  partcclGetDevCommOfLayout(PARTCCL_PORT_LAYOUT, (comm), (devComm))
/* Valid until the window is deregistered. Fails if this rank cannot reach every part. */
#define partcclGetDevWindow(comm, win, devWindow) \
  partcclGetDevWindowOfLayout(PARTCCL_PORT_LAYOUT, (comm), (win), (devWindow))

ncclResult_t partcclGetDevCommOfLayout(int layout, ncclComm_t comm, partcclDevComm_t *devComm);
ncclResult_t partcclGetDevWindowOfLayout(int layout, ncclComm_t comm, ncclWindow_t win,
                                         partcclDevWindow_t *devWindow);

#ifdef __cplusplus
}
#endif

#endif
