// Opens and closes a rank's queues, and describes them to its kernels.
#include "core/error.h"
#include "core/log.h"
#include "device/host_memory.h"
#include "transport/engines/parts.h"

enum {
  RING_BYTES = 1 << 20,
  PROXY_RING_BYTES = 1 << 16,
  STATUS_STRIDE = 128,
  STATUSES_BYTES = ANVIL_MAX_QUEUES * STATUS_STRIDE
};

_Static_assert(+ANVIL_MAX_QUEUES <= +PARTCCL_MAX_QUEUES, "a port holds all queues");
_Static_assert(sizeof(partcclQueueStatus_t) <= STATUS_STRIDE, "a status has its own cache line");
_Static_assert(PARTCCL_DESTROYED == +RANK_DESTROYED && PARTCCL_PEER_GONE == +FAULT_PEER_GONE,
               "users' kernels read and write the board");

static uint32_t ring_bytes_for(const struct config *config, uint32_t usual) {
  if (config->test_ring_bytes == CONFIG_UNSET) return usual;
  return 1U << (31 - __builtin_clz(config->test_ring_bytes));
}

static bool connect_sdma(struct engines *engines, const struct engines_request *request,
                         struct text *reason) {
  engines->ring_bytes = ring_bytes_for(request->config, RING_BYTES);
  const struct anvil_request wanted = {.partitions = request->partitions,
                                       .rank_count = request->rank_count,
                                       .rank = request->rank,
                                       .ring_bytes = engines->ring_bytes,
                                       .doorbell_rule = request->config->doorbell_rule};
  if (!anvil_connect(&wanted, &engines->anvil, reason)) return false;
  engines->queue_count = engines->anvil.queue_count;
  for (int i = 0; i < engines->queue_count; i++) {
    struct engine_queue *queue = &engines->queues[i];
    queue->memory = engines->anvil.queues[i];
    const bool by_helper = queue->memory.only_host_can_ring || request->wish == WISH_HELPER;
    queue->ringer = by_helper ? RUNG_BY_HELPER : RUNG_BY_KERNEL;
  }
  return true;
}

bool engines_connect(struct engines *engines, const struct engines_request *request,
                     struct text *reason) {
  engines->device = request->device;
  engines->board = request->board;
  engines->rank = request->rank;
  engines->numa_node = request->partitions[request->rank].numa_node;
  engines->timeout_milliseconds = request->config->engine_timeout_milliseconds;
  if (request->wish == WISH_NO_QUEUES) return true;
  if (request->device->backend->kind == BACKEND_HIP) return connect_sdma(engines, request, reason);
  engines->ring_bytes = ring_bytes_for(request->config, PROXY_RING_BYTES);
  engines->queue_count = 1;
  engines->queues[0].ringer = RUN_BY_HELPER;
  return true;
}

void engines_drop_queues(struct engines *engines) {
  anvil_close(&engines->anvil);
  engines->anvil = (struct anvil){0};
  engines->queue_count = 0;
}

static void lay_out_queue(struct engines *engines, int index) {
  struct engine_queue *queue = &engines->queues[index];
  char *base = engines->host_memory.base;
  queue->status = (partcclQueueStatus_t *)(base + ((size_t)index * STATUS_STRIDE));
  if (queue->ringer != RUN_BY_HELPER) return;
  queue->memory = (struct anvil_queue){.ring = (uint32_t *)(base + STATUSES_BYTES),
                                       .read_pointer = &queue->status->readPointer,
                                       .write_pointer = &queue->status->writePointer,
                                       .engine = PROXY_ENGINE};
}

ncclResult_t engines_start(struct engines *engines) {
  if (engines->queue_count == 0) return ncclSuccess;
  const size_t bytes = STATUSES_BYTES + (engines->anvil.queue_count > 0 ? 0 : engines->ring_bytes);
  TRY(host_memory.allocate(NULL, bytes, MEMORY_FOR_SCRATCH, &engines->host_memory));
  void *on_device = NULL;
  TRY(engines->device->backend->memory->pin(engines->device, engines->host_memory.base, bytes,
                                            &on_device));
  engines->host_memory_on_device = on_device;
  int for_helper = 0;
  for (int i = 0; i < engines->queue_count; i++) {
    lay_out_queue(engines, i);
    for_helper += engines->queues[i].ringer != RUNG_BY_KERNEL;
  }
  INFO(SUBSYS_INIT, "rank %d has %d %s queues, %d of them served by a helper thread", engines->rank,
       engines->queue_count, engines->anvil.queue_count > 0 ? "SDMA" : "proxy", for_helper);
  if (for_helper > 0) TRY(helper_start(engines));
  return patrol_take_on(&engines->watch, watch_queues, engines);
}

// The pinned memory can have another address on the device. SDMA queues' own memory does not.
static void *on_device(const struct engines *engines, void *address) {
  const uintptr_t offset = (uintptr_t)address - (uintptr_t)engines->host_memory.base;
  return offset < engines->host_memory.bytes ? engines->host_memory_on_device + offset : address;
}

static partcclQueue_t describe(const struct engines *engines, const struct engine_queue *queue,
                               partcclQueueUse_t *use) {
  uint64_t *doorbell =
      queue->ringer == RUNG_BY_KERNEL ? queue->memory.doorbell : &queue->status->doorbell;
  return (partcclQueue_t){.ring = on_device(engines, queue->memory.ring),
                          .readPointer = on_device(engines, queue->memory.read_pointer),
                          .writePointer = on_device(engines, queue->memory.write_pointer),
                          .doorbell = on_device(engines, doorbell),
                          .status = on_device(engines, queue->status),
                          .use = use,
                          .ringBytes = engines->ring_bytes};
}

ncclResult_t engines_publish(struct engines *engines, char *const *heaps, uint32_t port,
                             uint32_t signals) {
  struct board *board = engines->board->on_device;
  const struct site_rank *ranks = engines->board->site->ranks;
  partcclPort_t content = {.rank = engines->rank,
                           .nRanks = engines->board->site->rank_count,
                           .failed = &board->failed,
                           .fault = &board->ranks[engines->rank].fault,
                           .culprit = &board->ranks[engines->rank].culprit,
                           .departed = &board->ranks[0].presence,
                           .departedStride = sizeof(struct board_rank) / sizeof(uint32_t),
                           .state = heaps[engines->rank]};
  for (int peer = 0; peer < content.nRanks; peer++) {
    content.signals[peer] = (uint64_t *)(heaps[peer] + signals);
    content.sharesGpu[peer] = ranks[peer].first_on_device == ranks[engines->rank].first_on_device;
    content.queueOfPeer[peer] = (int16_t)queue_of_peer(engines, peer);
  }
  for (int i = 0; i < engines->queue_count; i++) {
    struct engine_queue *queue = &engines->queues[i];
    queue->use = BOARD_QUEUE_USES(engines->board->on_host, content.nRanks, engines->rank) + i;
    content.queues[i] =
        describe(engines, queue, BOARD_QUEUE_USES(board, content.nRanks, engines->rank) + i);
  }
  engines->port = (partcclPort_t *)(heaps[engines->rank] + port);
  return engines->device->backend->memory->upload(engines->device, engines->port, &content,
                                                  sizeof content);
}

void engines_close(struct engines *engines) {
  helper_stop(engines);
  patrol_give_up(&engines->watch);
  engines_drop_queues(engines);
  if (engines->host_memory_on_device)
    engines->device->backend->memory->unpin(engines->device, engines->host_memory.base);
  if (engines->host_memory.base) host_memory.release(NULL, &engines->host_memory);
}
