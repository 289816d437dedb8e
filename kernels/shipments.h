// Hands transfers to the copy engines, and waits for the signals that follow peers' puts.
#ifndef PARTCCL_KERNELS_SHIPMENTS_H
#define PARTCCL_KERNELS_SHIPMENTS_H

// The platform comes first, as it may replace a primitive.
#include "kernels/copy.h"
#include "kernels/wait.h"

#include "include/partccl/queue.h"
#include "include/partccl/stores.h"

namespace {

DEVICE void sign(receipt due) {
  sync_block();
  if (thread_index() == 0 && due.word != nullptr) store_flag(due.word, due.number);
}

// A block's share of a large put, whose signal is left to the next launch. No block waits.
DEVICE void store_share(partcclPort_t *port, const partcclTransfer_t &put) {
  admit_next_kernel();
  const bool shares_gpu = port->sharesGpu[put.peer] != 0;
  if (!any_thread(thread_index() == 0 && !partcclVisitBegin(port, put.peer))) {
    copy_together(static_cast<char *>(put.to), static_cast<const char *>(put.from), put.bytes,
                  {static_cast<uint32_t>((warp_index() * block_count()) + block_index()),
                   static_cast<uint32_t>(block_count() * kWarps)},
                  {});
  }
  sync_block();
  if (thread_index() != 0) return;
  release_fence(shares_gpu);
  partcclVisitLeave(port, put.peer);
}

// A put by one block. If the source is the target, the launch before has made the copy.
DEVICE void store(partcclPort_t *port, partcclTransfer_t rest) {
  const bool copies = rest.from != rest.to;
  if (!copies) await_previous_kernel();
  ROLLED
  do {
    const partcclTransfer_t visit = partcclNextVisit(&rest, copies ? kThreads : ~0U);
    const bool is_open = !any_thread(thread_index() == 0 && !partcclVisitBegin(port, visit.peer));
    if (is_open && copies) partcclStoresCopy(&visit, thread_index(), kThreads);
    sync_block();
    if (thread_index() == 0) partcclVisitEnd(port, visit.peer, is_open ? visit.counter : nullptr);
    if (is_open) continue;
    if (thread_index() == 0) partcclExcusePeer(port, visit.peer);
    return;
  } while (rest.bytes != 0);
}

// Only puts and signals count at a signal's counter.
DEVICE void record_if_put(const partcclPort_t *port, const partcclTransfer_t &transfer) {
  auto *state = static_cast<heap_state *>(port->state);
  const uint64_t *first = port->signals[transfer.peer] + (port->rank * PARTCCL_SIGNALS);
  const uint64_t signal =
      (bit_cast<uint64_t>(transfer.counter) - bit_cast<uint64_t>(first)) / sizeof *first;
  if (signal >= PARTCCL_SIGNALS || load_flag(&state->broken) != 0) return;
  record_messages(state, SIGNATURE_PUT + (signal * SIGNAL_IN_KIND), transfer.peer, 1,
                  [&](int) { return transfer.bytes; });
}

DEVICE void ship(const shipment &all, int row) {
  const consignment own = all.consignments[row];
  const partcclTransfer_t *transfers = &all.transfers[own.first];
  if (own.queue != PARTCCL_NO_QUEUE) {
    if (thread_index() == 0)
      partcclQueueSend(all.port, &all.port->queues[own.queue], transfers, own.count, all.drains);
  } else if (transfers->counter == nullptr) {
    store_share(all.port, *transfers);
  } else if (transfers->bytes != 0) {
    store(all.port, *transfers);
  } else if (thread_index() == 0) {
    partcclStoresSignal(transfers->counter);
  }
  // In another warp, while the first waits for its fence.
  if (thread_index() == kThreads - 1) record_if_put(all.port, *transfers);
}

DEVICE void await_signals(const Rank &self, const signal_waits &all) {
  ROLLED
  for (int i = kThreads - 1 - thread_index(); i < all.count && !self.broken; i += kThreads) {
    const signal_wait wait = all.waits[i];
    record_messages(self.state(), SIGNATURE_WAIT + (wait.signal * SIGNAL_IN_KIND), wait.peer, 1,
                    [&](int) { return uint64_t{wait.count}; });
  }
  ROLLED
  for (int i = thread_index(); i < all.count; i += kThreads) {
    const signal_wait wait = all.waits[i];
    const int index = (wait.peer * PARTCCL_SIGNALS) + wait.signal;
    const uint64_t due = PARTCCL_ADD(&all.taken[index], wait.count) + wait.count;
    const auto arrived = [&] { return load_flag(&all.received[index]) >= due; };
    if (!await(self, wait.peer, arrived, WAIT_SIGNAL, static_cast<uint32_t>(due), wait.signal))
      return;
  }
  acquire_fence();
}

}  // namespace

#endif
