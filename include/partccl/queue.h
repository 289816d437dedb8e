/* Feeds a queue with SDMA packets. A second doorbell during a copy can strand a queue, so it has
 * one producer at a time, which rings once for a batch, and only when the queue is idle. */
#ifndef PARTCCL_QUEUE_H_
#define PARTCCL_QUEUE_H_

#include "port.h"
#include "primitives.h"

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

/* Call between polls. False once no wait of this rank has a point any more. */
PARTCCL_DEVICE bool partcclKeepWaiting(const partcclPort_t *port, unsigned polls) {
  PARTCCL_PAUSE(polls);
  return polls % 64 != 0 ||
         (PARTCCL_LOAD(uint32_t, port->failed) == 0 &&
          PARTCCL_LOAD(uint32_t, &port->departed[(int64_t)port->rank * port->departedStride]) == 0);
}

PARTCCL_DEVICE bool partcclQueueLock(const partcclPort_t *port, partcclQueue_t *queue) {
  for (unsigned polls = 1; !PARTCCL_CLAIM(&queue->lock); polls++) {
    if (!partcclKeepWaiting(port, polls)) return false;
  }
  PARTCCL_FENCE();
  return true;
}

PARTCCL_DEVICE void partcclQueueUnlock(partcclQueue_t *queue) {
  PARTCCL_FENCE();
  PARTCCL_STORE(uint32_t, &queue->lock, 0);
}

/* The read pointer alone would not do, as it can pass a copy that is still under way. */
PARTCCL_DEVICE bool partcclQueueAwaitIdle(const partcclPort_t *port, const partcclQueue_t *queue) {
  const uint64_t written = PARTCCL_LOAD(uint64_t, &queue->written);
  for (unsigned polls = 1; PARTCCL_LOAD(uint32_t, &queue->status->serving) != 0 ||
                           PARTCCL_LOAD(uint64_t, queue->readPointer) != written;
       polls++) {
    if (!partcclKeepWaiting(port, polls)) return false;
  }
  return true;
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
  partcclBatchPair(batch, (uintptr_t)&batch->queue->status->serving);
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
PARTCCL_DEVICE bool partcclBatchPrepare(const partcclPort_t *port, partcclBatch_t *batch,
                                        int peer) {
  const uint32_t mostWords =
      (2 * PARTCCL_SDMA_FENCE_WORDS) + PARTCCL_SDMA_COPY_WORDS + (2 * PARTCCL_SDMA_ADD_WORDS);
  if ((uint32_t)(batch->end - batch->start) + (4 * mostWords) >= batch->ringBytes)
    partcclBatchSubmit(batch);
  if (batch->end == batch->start) {
    if (!partcclQueueAwaitIdle(port, batch->queue)) return false;
    PARTCCL_STORE(uint32_t, &batch->queue->status->serving, (uint32_t)(peer + 1));
    batch->peer = peer;
  }
  if (batch->peer != peer) partcclBatchServe(batch, peer);
  return true;
}

PARTCCL_DEVICE bool partcclBatchAdd(const partcclPort_t *port, partcclBatch_t *batch,
                                    partcclTransfer_t transfer) {
  const uint64_t most = PARTCCL_SDMA_MOST_BYTES;
  uint64_t done = 0;
  if (transfer.bytes == 0 && !transfer.counter) return true;
  do {
    const uint64_t bytes = transfer.bytes - done < most ? transfer.bytes - done : most;
    if (!partcclBatchPrepare(port, batch, transfer.peer)) return false;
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
 * engine is done with all that the queue was given. False if the communicator has failed. */
PARTCCL_DEVICE bool partcclQueueSend(const partcclPort_t *port, partcclQueue_t *queue,
                                     const partcclTransfer_t *transfers, int count, bool drains) {
  bool sent = false;
  PARTCCL_LANE_BY_LANE {
    if (partcclQueueLock(port, queue)) {
      const uint64_t written = PARTCCL_LOAD(uint64_t, &queue->written);
      partcclBatch_t batch = {queue, queue->ring, queue->ringBytes, written, written, -1};
      sent = true;
      for (int i = 0; sent && i < count; i++) sent = partcclBatchAdd(port, &batch, transfers[i]);
      partcclBatchSubmit(&batch);
      PARTCCL_STORE(uint64_t, &queue->status->sends,
                    PARTCCL_LOAD(uint64_t, &queue->status->sends) + 1);
      if (sent && drains) sent = partcclQueueAwaitIdle(port, queue);
      partcclQueueUnlock(queue);
    }
  }
  return sent;
}

#endif
