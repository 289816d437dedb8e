// Puts transfers into a stream: as a kernel that feeds the queues or stores them itself, or as the
// runtime's copies and a kernel that counts them.
#include "core/error.h"
#include "transport/engines/parts.h"

// One block copies this much in about the time that a second launch takes.
enum { MOST_BYTES_OF_ONE_BLOCK = 64 << 10, LEAST_BLOCK_BYTES = 8 << 10 };

struct loading {
  struct engines *engines;
  const struct queue *stream;
  int transfer_count;
  struct kernel_launch launch;
};

static ncclResult_t depart(struct loading *loading) {
  struct kernel_launch *launch = &loading->launch;
  const struct shipment *shipment = &launch->args.shipment;
  if (loading->transfer_count == 0) return ncclSuccess;
  for (int row = 0; row < launch->calls; row++) {
    const int queue = +shipment->consignments[row].queue;
    if (queue == PARTCCL_NO_QUEUE) continue;
    if (loading->stream->capture != 0) {
      engines_expect_unannounced(loading->engines);
    } else {
      helper_announce(loading->engines, &loading->engines->queues[queue]);
    }
  }
  launch->used_bytes = offsetof(struct launch_args, shipment.transfers) +
                       (loading->transfer_count * sizeof(partcclTransfer_t));
  TRY(loading->stream->device->backend->launch(loading->stream, launch));
  launch->calls = loading->transfer_count = 0;
  return ncclSuccess;
}

static ncclResult_t load(struct loading *loading, int queue, partcclTransfer_t transfer) {
  struct shipment *shipment = &loading->launch.args.shipment;
  if (transfer.bytes == 0 && !transfer.counter) return ncclSuccess;
  if (loading->transfer_count == MAX_TRANSFERS_PER_LAUNCH) TRY(depart(loading));
  const int index = loading->transfer_count++;
  const bool joins_last = index > 0 && queue != PARTCCL_NO_QUEUE &&
                          shipment->consignments[loading->launch.calls - 1].queue == queue;
  if (!joins_last)
    shipment->consignments[loading->launch.calls++] = (struct consignment){index, 0, (int8_t)queue};
  shipment->consignments[loading->launch.calls - 1].count++;
  shipment->transfers[index] = transfer;
  return ncclSuccess;
}

static int queue_for(const struct engines *engines, const struct freight *freight, int peer) {
  return freight->shuns_queues ? PARTCCL_NO_QUEUE : queue_of_peer(engines, peer);
}

static ncclResult_t copy_in_stream(const struct engines *engines, const struct queue *stream,
                                   const struct freight *freight) {
  const struct backend *backend = stream->device->backend;
  struct copy batch[MAX_COPIES_PER_BATCH];
  int count = 0;
  for (int i = 0; i < freight->count; i++) {
    const partcclTransfer_t *transfer = &freight->transfers[i];
    if (transfer->bytes == 0 || queue_for(engines, freight, transfer->peer) != PARTCCL_NO_QUEUE)
      continue;
    // One copy gains nothing from a batch, and the runtime then picks its fastest way.
    if (freight->count == 1)
      return backend->copy(stream, transfer->to, transfer->from, transfer->bytes);
    batch[count++] = (struct copy){transfer->to, transfer->from, transfer->bytes};
    if (count < MAX_COPIES_PER_BATCH) continue;
    TRY(backend->copy_by_engines(stream, batch, count));
    count = 0;
  }
  return count > 0 ? backend->copy_by_engines(stream, batch, count) : ncclSuccess;
}

static ncclResult_t load_queue(struct loading *loading, const struct freight *freight, int queue) {
  for (int i = 0; i < freight->count; i++) {
    partcclTransfer_t transfer = freight->transfers[i];
    if (queue != queue_for(loading->engines, freight, transfer.peer)) continue;
    if (queue == PARTCCL_NO_QUEUE) transfer.bytes = 0;
    TRY(load(loading, queue, transfer));
  }
  return ncclSuccess;
}

static void begin_loading(struct loading *loading, struct engines *engines,
                          const struct queue *stream, bool drains) {
  loading->engines = engines;
  loading->stream = stream;
  loading->transfer_count = 0;
  loading->launch.kernel = KERNEL_SHIP;
  loading->launch.blocks = 1;
  loading->launch.calls = 0;
  loading->launch.may_start_early = false;
  loading->launch.is_urgent = false;
  loading->launch.args.shipment.port = engines->port;
  loading->launch.args.shipment.drains = drains;
  loading->launch.args.shipment.receipt = (struct receipt){0};
}

ncclResult_t engines_ship(struct engines *engines, const struct queue *queue,
                          const struct freight *freight) {
  TRY(copy_in_stream(engines, queue, freight));
  struct loading loading;
  begin_loading(&loading, engines, queue, freight->drains);
  for (int index = PARTCCL_NO_QUEUE; index < engines->queue_count; index++)
    TRY(load_queue(&loading, freight, index));
  return depart(&loading);
}

// The runtime's copy could not be kept out of a window that has been taken back.
static ncclResult_t store_by_many_blocks(struct loading *loading, partcclTransfer_t put) {
  const uint64_t most = (uint64_t)loading->stream->units.count * RESIDENT_BLOCKS_PER_UNIT;
  const uint64_t useful = put.bytes / LEAST_BLOCK_BYTES;
  put.counter = NULL;
  loading->launch.blocks = (int)(useful < most ? useful : most);
  TRY(load(loading, PARTCCL_NO_QUEUE, put));
  TRY(depart(loading));
  loading->launch.blocks = 1;
  loading->launch.may_start_early = true;
  return ncclSuccess;
}

ncclResult_t engines_put(struct engines *engines, const struct queue *queue, partcclTransfer_t put,
                         bool shuns_queues, struct receipt receipt) {
  const int way = shuns_queues ? PARTCCL_NO_QUEUE : queue_of_peer(engines, put.peer);
  struct loading loading;
  begin_loading(&loading, engines, queue, true);
  if (way == PARTCCL_NO_QUEUE && put.bytes > MOST_BYTES_OF_ONE_BLOCK &&
      queue->device->backend->streams) {
    TRY(store_by_many_blocks(&loading, put));
    put.from = put.to;
  }
  loading.launch.args.shipment.receipt = receipt;
  TRY(load(&loading, way, put));
  return depart(&loading);
}
