// Hands transfers to the copy engines, and waits for the signals that follow peers' puts.
#ifndef PARTCCL_KERNELS_SHIPMENTS_H
#define PARTCCL_KERNELS_SHIPMENTS_H

// The platform comes first, as it may replace a primitive.
#include "kernels/wait.h"

#include "include/partccl/queue.h"
#include "include/partccl/stores.h"

namespace {

DEVICE void sign(receipt due) {
  sync_block();
  if (thread_index() == 0 && due.word != nullptr) store_flag(due.word, due.number);
}

DEVICE void ship(const shipment &all, int row) {
  const consignment own = all.consignments[row];
  if (own.queue != PARTCCL_NO_QUEUE) {
    if (thread_index() != 0) return;
    partcclQueueSend(all.port, &all.port->queues[own.queue], &all.transfers[own.first], own.count,
                     all.drains);
    return;
  }
  ROLLED
  for (int i = own.first; i < own.first + own.count; i++) {
    const partcclTransfer_t transfer = all.transfers[i];
    if (transfer.bytes != 0) partcclStoresCopy(&transfer, thread_index(), kThreads);
    sync_block();
    if (thread_index() == 0) partcclStoresEnd(&transfer);
  }
}

DEVICE void await_signals(const Rank &self, const signal_waits &all) {
  ROLLED
  for (int i = thread_index(); i < all.count; i += kThreads) {
    const signal_wait wait = all.waits[i];
    const int index = (wait.peer * PARTCCL_SIGNALS) + wait.signal;
    const uint64_t due = PARTCCL_ADD(&all.taken[index], wait.count) + wait.count;
    const auto arrived = [&] { return load_flag(&all.received[index]) >= due; };
    if (!await(self, wait.peer, arrived, {0, WAIT_SIGNAL, static_cast<uint32_t>(due), wait.signal}))
      return;
  }
  acquire_fence();
}

}  // namespace

#endif
