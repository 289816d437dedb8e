/* Carries out a transfer where there is no queue: with the sender's own loads and stores. */
#ifndef PARTCCL_STORES_H_
#define PARTCCL_STORES_H_

#include "port.h"
#include "primitives.h"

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

/* This thread's share of the copy, if `threads` of them call this. They must all have returned, as
 * a barrier shows, before one of them calls partcclStoresEnd. */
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
  PARTCCL_FENCE();
}

PARTCCL_DEVICE void partcclStoresEnd(const partcclTransfer_t *transfer) {
  PARTCCL_FENCE();
  if (transfer->counter) PARTCCL_ADD(transfer->counter, 1);
}

#endif
