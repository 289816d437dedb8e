/* Carries out a transfer where there is no queue: with the sender's own loads and stores. */
#ifndef PARTCCL_STORES_H_
#define PARTCCL_STORES_H_

#include <stddef.h>

#include "peers.h"

#if defined(__NVCC__) || defined(__HIP__)

template <class Piece>
PARTCCL_DEVICE uint64_t partcclCopyPieces(const partcclTransfer_t *transfer, uint64_t done,
                                          unsigned thread, unsigned threads) {
  if (((uintptr_t)transfer->to | (uintptr_t)transfer->from) % sizeof(Piece) != 0) return done;
  Piece *__restrict__ to = (Piece *)transfer->to;
  const Piece *__restrict__ from = (const Piece *)transfer->from;
  const uint64_t end = transfer->bytes / sizeof(Piece);
#pragma unroll 4
  for (uint64_t i = (done / sizeof(Piece)) + thread; i < end; i += threads) to[i] = from[i];
  return end * sizeof(Piece);
}

struct alignas(16) partcclWidePiece {
  uint64_t low, high;
};

#endif

/* False if the peer has taken its windows back. One addition counts the visit and reads the door,
 * so the peer misses none. The visit must be ended even so. */
PARTCCL_DEVICE bool partcclVisitBegin(partcclPort_t *port, int peer) {
  return (uint32_t)PARTCCL_ADD(&port->doors[peer], (uint64_t)1 << 32) == 0;
}

/* This thread's share of the copy, if `threads` of them call this. They must all have returned, as
 * a barrier shows, before one of them ends the visit. */
PARTCCL_DEVICE void partcclStoresCopy(const partcclTransfer_t *transfer, unsigned thread,
                                      unsigned threads) {
#if defined(__NVCC__) || defined(__HIP__)
  uint64_t done = partcclCopyPieces<partcclWidePiece>(transfer, 0, thread, threads);
  done = partcclCopyPieces<uint32_t>(transfer, done, thread, threads);
  partcclCopyPieces<uint8_t>(transfer, done, thread, threads);
#else
  const uint64_t start = transfer->bytes * thread / threads;
  const uint64_t end = transfer->bytes * (thread + 1) / threads;
  if (start < end)
    __builtin_memcpy((char *)transfer->to + start, (const char *)transfer->from + start,
                     end - start);
#endif
  PARTCCL_AWAIT_STORES();
}

/* `counter` may be NULL. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it */
PARTCCL_DEVICE void partcclStoresSignal(uint64_t *counter) {
  PARTCCL_FENCE();
  if (counter) PARTCCL_ADD(counter, 1);
}

/* After a fence. */
PARTCCL_DEVICE void partcclVisitLeave(partcclPort_t *port, int peer) {
  PARTCCL_ADD(&port->doors[peer], ~(uint64_t)0 << 32);
}

PARTCCL_DEVICE void partcclVisitEnd(partcclPort_t *port, int peer, uint64_t *counter) {
  partcclStoresSignal(counter);
  partcclVisitLeave(port, peer);
}

/* Takes from `rest` what `threads` copy in one visit, which is kept short. The last has the count.
 */
PARTCCL_DEVICE partcclTransfer_t partcclNextVisit(partcclTransfer_t *rest, unsigned threads) {
  const uint64_t most = (uint64_t)threads << 18;
  partcclTransfer_t visit = *rest;
  if (visit.bytes > most) {
    visit.bytes = most;
    visit.counter = NULL;
    rest->to = (char *)rest->to + most;
    rest->from = (const char *)rest->from + most;
  }
  rest->bytes -= visit.bytes;
  return visit;
}

#endif
