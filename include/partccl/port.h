/* A rank's port: how its kernels send to each peer. Programs use it through partccl_device.h, and
 * are compiled against the headers of the library that they run with. */
#ifndef PARTCCL_PORT_H_
#define PARTCCL_PORT_H_

#include <stdint.h>

enum {
  PARTCCL_PORT_LAYOUT = 2, /* changes whenever these structs do */
  PARTCCL_MAX_RANKS = 256,
  PARTCCL_MAX_QUEUES = 32,
  PARTCCL_SIGNALS = 32, /* from each rank to each rank */
  PARTCCL_NO_QUEUE = -1,
  PARTCCL_DESTROYED = 1, /* among the values of `departed` */
  PARTCCL_PEER_GONE = 1  /* among those of `fault` */
};

/* A copy to a peer, after which *counter goes up by one. There may be no bytes, or no counter. */
typedef struct {
  void *to;
  const void *from;
  uint64_t bytes;
  uint64_t *counter;
  int peer;
} partcclTransfer_t;

/* In host memory that all ranks see, so that one which takes its windows back can wait for the
 * puts under way. Each is 1 + a peer, or 0. */
typedef struct {
  uint32_t feeding; /* whom a kernel is writing packets for */
  uint32_t serving; /* whose packets the engine is at */
} partcclQueueUse_t;

/* In host memory, where the helper threads watch it. */
typedef struct {
  uint32_t isStalled; /* waiting for the engine has no point any more */
  uint64_t sends;
  /* These stand in for the engine's own, where a helper thread rings for it or is it. */
  uint64_t doorbell;
  uint64_t readPointer;
  uint64_t writePointer;
} partcclQueueStatus_t;

/* A ring of SDMA packets. The pointers and the doorbell count bytes, and only grow. */
typedef struct {
  uint32_t *ring;
  uint64_t *readPointer;
  uint64_t *writePointer;
  uint64_t *doorbell;
  partcclQueueStatus_t *status;
  partcclQueueUse_t *use;
  uint64_t written;
  uint32_t ringBytes; /* a power of two */
  uint32_t lock;
} partcclQueue_t;

typedef struct {
  int rank;
  int nRanks;
  uint32_t *failed;         /* not 0 once the communicator has failed */
  uint32_t *fault;          /* how this rank saw it fail */
  uint32_t *culprit;        /* and through which peer */
  const uint32_t *departed; /* [rank * departedStride]: not 0 once that rank has left or died */
  int departedStride;
  void *state; /* the library's own */
  /* Each rank's counters of the signals that it got, as [sender * PARTCCL_SIGNALS + signal]. */
  uint64_t *signals[PARTCCL_MAX_RANKS];
  /* Without a queue, the sender stores into the peer's memory itself. */
  int16_t queueOfPeer[PARTCCL_MAX_RANKS];
  uint8_t sharesGpu[PARTCCL_MAX_RANKS];
  partcclQueue_t queues[PARTCCL_MAX_QUEUES];
  /* For each peer: the upper half counts this rank's visits to its windows, during which alone
   * stores go there. The peer shuts the door in the lower half, and waits for those under way. */
  uint64_t doors[PARTCCL_MAX_RANKS];
} partcclPort_t;

#endif
