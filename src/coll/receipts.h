// Tells when a rank's one-sided calls have ended, from words that their kernels write on the board.
// An event behind a waiting kernel would hold up its hardware queue, which may have the very put
// that the kernel waits for. Waiting for the whole device would wait for siblings' kernels too.
#ifndef PARTCCL_COLL_RECEIPTS_H
#define PARTCCL_COLL_RECEIPTS_H

#include "transport/board.h"

// A stream keeps its slot while it has calls, so that they sign in order.
struct receipts {
  uint64_t streams[RECEIPT_SLOTS];
  uint32_t issued[RECEIPT_SLOTS];
  bool ran_out;
};

// For a direct call. It counts once receipts_confirm says that the call was launched.
struct receipt receipts_issue(struct receipts *receipts, const struct shared_board *board, int rank,
                              uint64_t stream);
void receipts_confirm(struct receipts *receipts, const struct shared_board *board, int rank,
                      struct receipt receipt);
bool receipts_are_in(const struct receipts *receipts, const struct shared_board *board, int rank);

#endif
