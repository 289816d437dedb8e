/* A rank's port: how its kernels send to each peer. Programs use it through partccl_device.h, and
 * are compiled against the headers of the library that they run with. */
#ifndef PARTCCL_PORT_H_
#define PARTCCL_PORT_H_

#include <stdint.h>

enum {
  PARTCCL_PORT_LAYOUT = 1, /* changes whenever these structs do */
  PARTCCL_MAX_RANKS = 256,
  PARTCCL_MAX_QUEUES = 32,
  PARTCCL_SIGNALS = 32, /* from each rank to each rank */
  PARTCCL_NO_QUEUE = -1
};

/* A copy to a peer, after which *counter goes up by one. There may be no bytes, or no counter. */
typedef struct {
  void *to;
  const void *from;
  uint64_t bytes;
  uint64_t *counter;
  int peer;
} partcclTransfer_t;

/* In host memory, where the helper threads watch it. */
typedef struct {
  uint32_t serving; /* 1 + the peer whose packets the engine is at; 0 once it is done */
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
  uint64_t written;
  uint32_t ringBytes; /* a power of two */
  uint32_t lock;
} partcclQueue_t;

typedef struct {
  int rank;
  int nRanks;
  const uint32_t *failed;   /* not 0 once the communicator has failed */
  const uint32_t *departed; /* [rank * departedStride]: not 0 once that rank has left or died */
  int departedStride;
  /* Each rank's counters of the signals that it got, as [sender * PARTCCL_SIGNALS + signal]. */
  uint64_t *signals[PARTCCL_MAX_RANKS];
  /* Without a queue, the sender stores into the peer's memory itself. */
  int16_t queueOfPeer[PARTCCL_MAX_RANKS];
  partcclQueue_t queues[PARTCCL_MAX_QUEUES];
} partcclPort_t;

#endif
