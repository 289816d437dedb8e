// What the files of the copy-engine transport share.
#ifndef PARTCCL_TRANSPORT_ENGINES_PARTS_H
#define PARTCCL_TRANSPORT_ENGINES_PARTS_H

#include "partccl/primitives.h"
#include "transport/engines/engines.h"

static inline int queue_of_peer(const struct engines *engines, int peer) {
  if (engines->queue_count == 0 || peer == engines->rank) return PARTCCL_NO_QUEUE;
  return engines->anvil.queue_count > 0 ? engines->anvil.queue_of_peer[peer] : 0;
}

ncclResult_t helper_start(struct engines *engines);
// A kernel that has been launched will send once through this queue.
void helper_announce(struct engines *engines, struct engine_queue *queue);
void helper_stop(struct engines *engines);

// Blanks the transfers to peers that have left, and all after a failure or an abort.
void packets_drop_late(const struct engines *engines, const struct engine_queue *queue,
                       uint64_t start, uint64_t end);
// Carries out the packets up to `end`, but for such transfers.
void packets_run(const struct engines *engines, const struct engine_queue *queue, uint64_t end);

// One round of the patrol: makes a stalled queue the communicator's failure.
void watch_queues(void *context);

#endif
