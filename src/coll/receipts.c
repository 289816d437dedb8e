#include "coll/receipts.h"

// `receipts` may be a copy from before later calls, which have signed since.
static bool is_in(const struct receipts *receipts, const struct shared_board *board, int rank,
                  int slot) {
  const uint32_t signed_last = board_read(&board->on_host->ranks[rank].receipts[slot]);
  return (int32_t)(signed_last - receipts->issued[slot]) >= 0;
}

struct receipt receipts_issue(struct receipts *receipts, const struct shared_board *board, int rank,
                              uint64_t stream) {
  int slot = 0;
  while (slot < RECEIPT_SLOTS && receipts->streams[slot] != stream) slot++;
  if (slot == RECEIPT_SLOTS) {
    slot = 0;
    while (slot < RECEIPT_SLOTS && !is_in(receipts, board, rank, slot)) slot++;
  }
  if (slot == RECEIPT_SLOTS) {
    receipts->ran_out = true;
    return (struct receipt){0};
  }
  receipts->streams[slot] = stream;
  return (struct receipt){&board->on_device->ranks[rank].receipts[slot],
                          receipts->issued[slot] + 1};
}

void receipts_confirm(struct receipts *receipts, const struct shared_board *board, int rank,
                      struct receipt receipt) {
  if (receipt.word)
    receipts->issued[receipt.word - board->on_device->ranks[rank].receipts] = receipt.number;
}

bool receipts_are_in(const struct receipts *receipts, const struct shared_board *board, int rank) {
  for (int slot = 0; slot < RECEIPT_SLOTS; slot++) {
    if (!is_in(receipts, board, rank, slot)) return false;
  }
  return true;
}
