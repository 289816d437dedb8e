/* Puts, signals and waits from a CUDA or HIP kernel, or from host code on the CPU back end.
 *
 * `peer` is a rank of the communicator, and `signal` is below PARTCCL_SIGNALS. A function gives
 * false for a bad argument, having done nothing, or if it could not end as the communicator has
 * failed. Any thread may call one, but all threads of a block call those named Block together,
 * with the same arguments, and get the same result. A put or wait whose peer has aborted or died
 * may be what fails it. */
#ifndef PARTCCL_DEVICE_H_
#define PARTCCL_DEVICE_H_

#include <stddef.h>

#include "partccl.h"
#include "partccl/block.h"
#include "partccl/queue.h"
#include "partccl/stores.h"

/* What the interface, further down, is made of. */

PARTCCL_DEVICE bool partcclIsSignal(partcclDevComm_t comm, int peer, int signal) {
  return (unsigned)peer < (unsigned)comm.nRanks && (unsigned)signal < (unsigned)PARTCCL_SIGNALS;
}

PARTCCL_DEVICE uint64_t *partcclCounter(partcclDevComm_t comm, int sender, int receiver,
                                        int signal) {
  return &comm.port->signals[receiver][(sender * PARTCCL_SIGNALS) + signal];
}

/* `signal` may be NULL. */
PARTCCL_DEVICE bool partcclDescribePut(partcclDevComm_t comm, int peer, partcclDevWindow_t window,
                                       size_t offset, const void *from, size_t bytes,
                                       const int *signal, partcclTransfer_t *transfer) {
  if (!partcclIsSignal(comm, peer, signal ? *signal : 0)) return false;
  const partcclWindowPart_t part = window.parts[peer];
  if (offset > part.bytes || bytes > part.bytes - offset) return false;
  transfer->to = bytes ? part.base + offset : NULL;
  transfer->from = from;
  transfer->bytes = bytes;
  transfer->counter = signal ? partcclCounter(comm, comm.rank, peer, *signal) : NULL;
  transfer->peer = peer;
  return true;
}

PARTCCL_DEVICE bool partcclSend(partcclPort_t *port, const partcclTransfer_t *transfer) {
  const int queue = port->queueOfPeer[transfer->peer];
  if (queue != PARTCCL_NO_QUEUE) {
    PARTCCL_FENCE();
    return partcclQueueSend(port, &port->queues[queue], transfer, 1, false);
  }
  if (transfer->bytes == 0) partcclStoresSignal(transfer->counter);
  for (partcclTransfer_t rest = *transfer; rest.bytes != 0;) {
    const partcclTransfer_t visit = partcclNextVisit(&rest, 1);
    const bool isOpen = partcclVisitBegin(port, visit.peer);
    if (isOpen) partcclStoresCopy(&visit, 0, 1);
    partcclVisitEnd(port, visit.peer, isOpen ? visit.counter : NULL);
    if (!isOpen) return partcclExcusePeer(port, visit.peer);
  }
  return true;
}

PARTCCL_DEVICE bool partcclSendAsBlock(partcclPort_t *port, const partcclTransfer_t *transfer) {
  const unsigned thread = partcclBlockThread();
  if (port->queueOfPeer[transfer->peer] != PARTCCL_NO_QUEUE || transfer->bytes == 0) {
    PARTCCL_FENCE();
    partcclBlockMeet();
    return partcclBlockShare(thread == 0 && partcclSend(port, transfer));
  }
  for (partcclTransfer_t rest = *transfer; rest.bytes != 0;) {
    const partcclTransfer_t visit = partcclNextVisit(&rest, partcclBlockThreads());
    const bool isOpen = partcclBlockShare(thread == 0 && partcclVisitBegin(port, visit.peer));
    if (isOpen) partcclStoresCopy(&visit, thread, partcclBlockThreads());
    partcclBlockMeet();
    if (thread == 0) partcclVisitEnd(port, visit.peer, isOpen ? visit.counter : NULL);
    if (!isOpen) return partcclBlockShare(thread == 0 && partcclExcusePeer(port, visit.peer));
  }
  return true;
}

/* The interface. */

/* Starts a copy to a byte offset in the peer's part of the window. `from` must stay as it is until
 * a flush, or until the peer has answered a later signal. */
PARTCCL_DEVICE bool partcclPut(partcclDevComm_t comm, int peer, partcclDevWindow_t window,
                               size_t offset, const void *from, size_t bytes) {
  partcclTransfer_t transfer;
  return partcclDescribePut(comm, peer, window, offset, from, bytes, NULL, &transfer) &&
         partcclSend(comm.port, &transfer);
}

/* A put, and then a signal. */
PARTCCL_DEVICE bool partcclPutSignal(partcclDevComm_t comm, int peer, partcclDevWindow_t window,
                                     size_t offset, const void *from, size_t bytes, int signal) {
  partcclTransfer_t transfer;
  return partcclDescribePut(comm, peer, window, offset, from, bytes, &signal, &transfer) &&
         partcclSend(comm.port, &transfer);
}

/* One put by the whole block, of what any of its threads wrote before the call. */
PARTCCL_DEVICE bool partcclBlockPut(partcclDevComm_t comm, int peer, partcclDevWindow_t window,
                                    size_t offset, const void *from, size_t bytes) {
  partcclTransfer_t transfer;
  return partcclDescribePut(comm, peer, window, offset, from, bytes, NULL, &transfer) &&
         partcclSendAsBlock(comm.port, &transfer);
}

PARTCCL_DEVICE bool partcclBlockPutSignal(partcclDevComm_t comm, int peer,
                                          partcclDevWindow_t window, size_t offset,
                                          const void *from, size_t bytes, int signal) {
  partcclTransfer_t transfer;
  return partcclDescribePut(comm, peer, window, offset, from, bytes, &signal, &transfer) &&
         partcclSendAsBlock(comm.port, &transfer);
}

/* Adds 1 to the peer's count of this signal from this rank, after the data of this thread's earlier
 * puts to that peer has arrived. */
PARTCCL_DEVICE bool partcclSignal(partcclDevComm_t comm, int peer, int signal) {
  if (!partcclIsSignal(comm, peer, signal)) return false;
  const partcclTransfer_t transfer = {NULL, NULL, 0, partcclCounter(comm, comm.rank, peer, signal),
                                      peer};
  return partcclSend(comm.port, &transfer);
}

/* Waits until this thread's earlier puts and signals, to all peers, have arrived. */
PARTCCL_DEVICE bool partcclFlush(partcclDevComm_t comm) {
  uint64_t drained = 0;
  for (int peer = 0; peer < comm.nRanks; peer++) {
    const int queue = comm.port->queueOfPeer[peer];
    if (queue == PARTCCL_NO_QUEUE || ((drained >> (unsigned)queue) & 1U) != 0) continue;
    if (!partcclQueueSend(comm.port, &comm.port->queues[queue], NULL, 0, true)) return false;
    drained |= (uint64_t)1 << (unsigned)queue;
  }
  return true;
}

/* How often the peer has sent this rank the signal since init; 0 for a bad argument. This thread
 * can then read the data that was put before those signals. */
PARTCCL_DEVICE uint64_t partcclReadSignal(partcclDevComm_t comm, int peer, int signal) {
  if (!partcclIsSignal(comm, peer, signal)) return 0;
  const uint64_t count = PARTCCL_LOAD(uint64_t, partcclCounter(comm, peer, comm.rank, signal));
  PARTCCL_FENCE();
  return count;
}

/* Waits until that count is at least `count`. Also false if the peer leaves before it is. */
PARTCCL_DEVICE bool partcclWaitSignal(partcclDevComm_t comm, int peer, int signal, uint64_t count) {
  if (!partcclIsSignal(comm, peer, signal)) return false;
  const partcclPort_t *port = comm.port;
  const uint64_t *counter = partcclCounter(comm, peer, comm.rank, signal);
  for (unsigned polls = 1; PARTCCL_LOAD(uint64_t, counter) < count; polls++) {
    PARTCCL_PAUSE(polls);
    if (polls % 64 != 0) continue;
    const uint32_t failed = PARTCCL_LOAD(uint32_t, port->failed);
    if ((failed | partcclDeparture(port, comm.rank) | partcclDeparture(port, peer)) == 0) continue;
    /* The signal may have come just before the peer left. */
    PARTCCL_FENCE();
    if (partcclReadSignal(comm, peer, signal) >= count) return true;
    partcclExcusePeer(port, peer);
    return false;
  }
  PARTCCL_FENCE();
  return true;
}

/* One thread waits, and then all can read the data. */
PARTCCL_DEVICE bool partcclBlockWaitSignal(partcclDevComm_t comm, int peer, int signal,
                                           uint64_t count) {
  return partcclBlockShare(partcclBlockThread() == 0 &&
                           partcclWaitSignal(comm, peer, signal, count));
}

#endif
