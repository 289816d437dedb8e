// The copy-engine transport: one rank's way of having copies made into its peers' mapped memory,
// each followed by a count that the peer can wait for.
#ifndef PARTCCL_TRANSPORT_ENGINES_ENGINES_H
#define PARTCCL_TRANSPORT_ENGINES_ENGINES_H

#include <semaphore.h>

#include "transport/board.h"
#include "transport/engines/anvil/anvil.h"

enum { PROXY_ENGINE = -1 };

enum ringer {
  RUNG_BY_KERNEL,
  RUNG_BY_HELPER,  // the kernel rings a stand-in, and the helper thread the real doorbell
  RUN_BY_HELPER,   // there is no engine, and the helper thread carries out the packets
};

// The host's side of a partcclQueue_t.
struct engine_queue {
  struct anvil_queue memory;
  partcclQueueStatus_t *status;
  partcclQueueUse_t *_Atomic use;  // NULL until the port is written
  enum ringer ringer;
  _Atomic uint64_t announced_sends;
  uint64_t rung;  // the helper's
  // The watch's.
  uint64_t last_read;
  uint32_t last_served;
  int idle_rounds;
};

// Without queues, the runtime makes the copies in the caller's stream.
struct engines {
  const struct device *device;
  const struct shared_board *board;
  int rank;
  int numa_node;
  int timeout_milliseconds;
  partcclPort_t *port;  // on the device

  int queue_count;
  uint32_t ring_bytes;
  struct engine_queue queues[ANVIL_MAX_QUEUES];
  struct anvil anvil;
  // Pinned: the queues' statuses, and the proxy's ring.
  struct mapping host_memory;
  char *host_memory_on_device;

  struct duty watch;
  pthread_t helper;
  bool has_helper;
  sem_t alarm;
  atomic_bool helper_stops;
  atomic_bool has_unannounced_sends;
};

enum queue_wish { WISH_NO_QUEUES, WISH_SDMA, WISH_HELPER };

struct engines_request {
  const struct config *config;
  const struct device *device;
  const struct shared_board *board;  // may be opened later
  const struct partition *partitions;
  int rank_count;
  int rank;
  enum queue_wish wish;
};

// Opening takes three phases, with all ranks agreeing between them.
// False, with no queues open, if SDMA queues were refused.
bool engines_connect(struct engines *engines, const struct engines_request *request,
                     struct text *reason);
// For when another rank's were.
void engines_drop_queues(struct engines *engines);
ncclResult_t engines_start(struct engines *engines);
// Writes the port, at these offsets in the heaps.
ncclResult_t engines_publish(struct engines *engines, char *const *heaps, uint32_t port,
                             uint32_t signals);
// At any stage. Accepts one that is all zeros.
void engines_close(struct engines *engines);

struct freight {
  // Those to one peer are neighbours, and a count follows the copies before it.
  const partcclTransfer_t *transfers;
  int count;
  bool shuns_queues;
  bool drains;  // later work in the stream waits for the transfers, and not just for their start
};

// For transfers into the library's own memory.
ncclResult_t engines_ship(struct engines *engines, const struct queue *queue,
                          const struct freight *freight);
// For one into a window, or a signal. Later work in the stream waits for it.
ncclResult_t engines_put(struct engines *engines, const struct queue *queue, partcclTransfer_t put,
                         bool shuns_queues, struct receipt receipt);
// From now on kernels may send at any time, as those of a graph or of the user do.
void engines_expect_unannounced(struct engines *engines);
// Whether a queue still has work, and has not been given up as stalled.
bool engines_are_busy(const struct engines *engines);
void engines_drain(const struct engines *engines);
// Keeps all later puts out of this rank's windows, and waits a while for those under way. The rank
// must have left, or the communicator failed.
ncclResult_t engines_shut_out_puts(const struct engines *engines, char *const *heaps,
                                   uint32_t port);

#endif
