/* Feeds a queue with SDMA packets. A second doorbell during a copy can strand a queue, so it has
 * one producer at a time, which rings once for a batch, and only when the queue is idle. */
#ifndef PARTCCL_QUEUE_H_
#define PARTCCL_QUEUE_H_

#include "peers.h"

/* A packet's first word, and how many words it has. */
enum {
  PARTCCL_SDMA_NOP = 0,
  PARTCCL_SDMA_COPY = 1,
  PARTCCL_SDMA_COPY_WORDS = 7,
  PARTCCL_SDMA_FENCE = 5,
  PARTCCL_SDMA_FENCE_WORDS = 4,
  PARTCCL_SDMA_ADD = 0x5e00000a,
  PARTCCL_SDMA_ADD_WORDS = 8,
  PARTCCL_SDMA_MOST_BYTES = 0x3fffe0 /* in one copy, on every engine */
};

typedef struct {
  partcclQueue_t *queue;
  uint32_t *ring;
  uint32_t ringBytes;
  uint64_t start;
  uint64_t end;
  int peer;
} partcclBatch_t;

/* Call between polls. A failure alone ends no wait, as the engine may still be using buffers. */
PARTCCL_DEVICE bool partcclQueueMayAdvance(const partcclQueue_t *queue, unsigned polls) {
  PARTCCL_PAUSE(polls);
  return polls % 64 != 0 || PARTCCL_LOAD(uint32_t, &queue->status->isStalled) == 0;
}

/* A peer that takes its windows back leaves first, and looks at the queue's use afterwards. So
 * either it waits for this holder, or the holder sees that it has left. */
PARTCCL_DEVICE bool partcclQueueLock(partcclQueue_t *queue, int peer) {
  for (unsigned polls = 1; !PARTCCL_CLAIM(&queue->lock); polls++) {
    if (!partcclQueueMayAdvance(queue, polls)) return false;
  }
  PARTCCL_ANNOUNCE(&queue->use->feeding, (uint32_t)(peer + 1));
  return true;
}

PARTCCL_DEVICE void partcclQueueUnlock(partcclQueue_t *queue) {
  PARTCCL_STORE(uint32_t, &queue->use->feeding, 0);
  PARTCCL_FENCE();
  PARTCCL_STORE(uint32_t, &queue->lock, 0);
}

/* The read pointer alone would not do, as it can pass a copy that is still under way. */
PARTCCL_DEVICE bool partcclQueueAwaitIdle(const partcclQueue_t *queue) {
  const uint64_t written = PARTCCL_LOAD(uint64_t, &queue->written);
  for (unsigned polls = 1;; polls++) {
    const uint32_t serving = PARTCCL_LOAD(uint32_t, &queue->use->serving);
    const uint64_t read = PARTCCL_LOAD(uint64_t, queue->readPointer);
    if ((serving | (read ^ written)) == 0) return true;
    if (!partcclQueueMayAdvance(queue, polls)) return false;
  }
}

PARTCCL_DEVICE void partcclBatchWord(partcclBatch_t *batch, uint32_t word) {
  PARTCCL_STORE(uint32_t, &batch->ring[((uint32_t)batch->end & (batch->ringBytes - 1)) / 4], word);
  batch->end += 4;
}

PARTCCL_DEVICE void partcclBatchPair(partcclBatch_t *batch, uint64_t pair) {
  partcclBatchWord(batch, (uint32_t)pair);
  partcclBatchWord(batch, (uint32_t)(pair >> 32));
}

/* No packet straddles the end of the ring. */
PARTCCL_DEVICE void partcclBatchHeader(partcclBatch_t *batch, uint32_t header, uint32_t words) {
  while (((uint32_t)batch->end & (batch->ringBytes - 1)) + (4 * words) > batch->ringBytes) {
    partcclBatchWord(batch, PARTCCL_SDMA_NOP);
  }
  partcclBatchWord(batch, header);
}

/* The engine notes whom it serves from here on, so that a stall can be blamed. -1 is nobody. */
PARTCCL_DEVICE void partcclBatchServe(partcclBatch_t *batch, int peer) {
  partcclBatchHeader(batch, PARTCCL_SDMA_FENCE, PARTCCL_SDMA_FENCE_WORDS);
  partcclBatchPair(batch, (uintptr_t)&batch->queue->use->serving);
  partcclBatchWord(batch, (uint32_t)(peer + 1));
  batch->peer = peer;
}

PARTCCL_DEVICE void partcclBatchSubmit(partcclBatch_t *batch) {
  partcclQueue_t *queue = batch->queue;
  if (batch->end == batch->start) return;
  partcclBatchServe(batch, -1);
  PARTCCL_STORE(uint64_t, &queue->written, batch->end);
  PARTCCL_FENCE();
  PARTCCL_STORE(uint64_t, queue->writePointer, batch->end);
  PARTCCL_FENCE();
  PARTCCL_RING(queue->doorbell, batch->end);
  batch->start = batch->end;
}

/* Makes room for a copy and an add. A batch starts on an idle queue, and so has the whole ring. */
PARTCCL_DEVICE bool partcclBatchPrepare(partcclBatch_t *batch, int peer) {
  const uint32_t mostWords =
      (2 * PARTCCL_SDMA_FENCE_WORDS) + PARTCCL_SDMA_COPY_WORDS + (2 * PARTCCL_SDMA_ADD_WORDS);
  if ((uint32_t)(batch->end - batch->start) + (4 * mostWords) >= batch->ringBytes)
    partcclBatchSubmit(batch);
  if (batch->end == batch->start) {
    if (!partcclQueueAwaitIdle(batch->queue)) return false;
    PARTCCL_STORE(uint32_t, &batch->queue->use->serving, (uint32_t)(peer + 1));
    batch->peer = peer;
  }
  if (batch->peer != peer) partcclBatchServe(batch, peer);
  return true;
}

PARTCCL_DEVICE bool partcclBatchAdd(partcclBatch_t *batch, partcclTransfer_t transfer) {
  const uint64_t most = PARTCCL_SDMA_MOST_BYTES;
  uint64_t done = 0;
  if (transfer.bytes == 0 && !transfer.counter) return true;
  do {
    const uint64_t bytes = transfer.bytes - done < most ? transfer.bytes - done : most;
    if (!partcclBatchPrepare(batch, transfer.peer)) return false;
    if (bytes == 0) break;
    partcclBatchHeader(batch, PARTCCL_SDMA_COPY, PARTCCL_SDMA_COPY_WORDS);
    partcclBatchPair(batch, bytes - 1);
    partcclBatchPair(batch, (uintptr_t)transfer.from + done);
    partcclBatchPair(batch, (uintptr_t)transfer.to + done);
    done += bytes;
  } while (done < transfer.bytes);
  if (!transfer.counter) return true;
  partcclBatchHeader(batch, PARTCCL_SDMA_ADD, PARTCCL_SDMA_ADD_WORDS);
  partcclBatchPair(batch, (uintptr_t)transfer.counter);
  partcclBatchPair(batch, 1);
  partcclBatchPair(batch, 0);
  partcclBatchWord(batch, 0);
  return true;
}

/* Any thread may call this. It returns once the engine has been told, or if `drains`, once the
 * engine is done with all that the queue was given. False if the communicator has failed.
 * Data goes to a window only in a single transfer, which is dropped if its peer has left. */
PARTCCL_DEVICE bool partcclQueueSend(const partcclPort_t *port, partcclQueue_t *queue,
                                     const partcclTransfer_t *transfers, int count, bool drains) {
  const int visited = count == 1 && transfers->bytes != 0 ? transfers->peer : -1;
  bool sent = false;
  PARTCCL_LANE_BY_LANE {
    if (partcclQueueLock(queue, visited)) {
      const uint64_t written = PARTCCL_LOAD(uint64_t, &queue->written);
      const uint32_t failed = PARTCCL_LOAD(uint32_t, port->failed);
      const uint32_t departure = visited < 0 ? 0 : partcclDeparture(port, visited);
      partcclBatch_t batch = {queue, queue->ring, queue->ringBytes, written, written, -1};
      sent = (failed | departure) == 0;
      for (int i = 0; sent && i < count; i++) sent = partcclBatchAdd(&batch, transfers[i]);
      partcclBatchSubmit(&batch);
      PARTCCL_STORE(uint64_t, &queue->status->sends,
                    PARTCCL_LOAD(uint64_t, &queue->status->sends) + 1);
      if (departure != 0) sent = partcclExcusePeer(port, visited);
      if (drains && !partcclQueueAwaitIdle(queue)) sent = false;
      partcclQueueUnlock(queue);
    }
  }
  return sent;
}

#endif
