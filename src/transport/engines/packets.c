// What the helper thread does with a queue's packets. Where there is no SDMA engine it stands in
// for one, as a proxy, with the runtime's copies.
#include <string.h>

#include "core/error.h"
#include "partccl/queue.h"
#include "transport/engines/parts.h"

static uint32_t *packet_at(const struct engines *engines, const struct engine_queue *queue,
                           uint64_t position) {
  return &queue->memory.ring[position % engines->ring_bytes / sizeof(uint32_t)];
}

static size_t bytes_of(const uint32_t *packet) {
  if (packet[0] == PARTCCL_SDMA_COPY) return PARTCCL_SDMA_COPY_WORDS * sizeof *packet;
  if (packet[0] == PARTCCL_SDMA_ADD) return PARTCCL_SDMA_ADD_WORDS * sizeof *packet;
  return (packet[0] == PARTCCL_SDMA_FENCE ? PARTCCL_SDMA_FENCE_WORDS : 1) * sizeof *packet;
}

// The kernel has looked too, but this thread may come much later, as when its process was stopped.
static bool is_too_late(const struct engines *engines, const uint32_t *packet, uint32_t serving) {
  return (packet[0] == PARTCCL_SDMA_COPY || packet[0] == PARTCCL_SDMA_ADD) &&
         (board_has_failed(engines->board) ||
          board_presence(engines->board, engines->rank) == RANK_ABORTED ||
          board_presence(engines->board, (int)serving - 1) != RANK_PRESENT);
}

void packets_drop_late(const struct engines *engines, const struct engine_queue *queue,
                       uint64_t start, uint64_t end) {
  _Static_assert(PARTCCL_SDMA_NOP == 0, "zeros do nothing");
  uint32_t serving = PARTCCL_LOAD(uint32_t, &queue->use->serving);
  while (start < end) {
    uint32_t *packet = packet_at(engines, queue, start);
    start += bytes_of(packet);
    if (packet[0] == PARTCCL_SDMA_FENCE) serving = packet[3];
    if (is_too_late(engines, packet, serving)) memset(packet, 0, bytes_of(packet));
  }
}

static void *address_at(const uint32_t *words) {
  return (void *)(uintptr_t)(words[0] | ((uint64_t)words[1] << 32));
}

static ncclResult_t copy(const struct device *device, void *to, const void *from, size_t bytes) {
  return device->backend->memory->upload(device, to, from, bytes);
}

// A counter has one sender, all of whose adds come this way.
static ncclResult_t add_one(const struct device *device, uint64_t *counter) {
  if (device->backend->kind == BACKEND_CPU) {
    PARTCCL_ADD(counter, 1);
    return ncclSuccess;
  }
  uint64_t count = 0;
  TRY(copy(device, &count, counter, sizeof count));
  count++;
  return copy(device, counter, &count, sizeof count);
}

static ncclResult_t run_packet(const struct device *device, const struct engine_queue *queue,
                               const uint32_t *packet) {
  switch (packet[0]) {
    case PARTCCL_SDMA_NOP:
      return ncclSuccess;
    case PARTCCL_SDMA_COPY:
      return copy(device, address_at(packet + 5), address_at(packet + 3), (size_t)packet[1] + 1);
    case PARTCCL_SDMA_ADD:
      return add_one(device, address_at(packet + 1));
    case PARTCCL_SDMA_FENCE:
      PARTCCL_STORE(uint32_t, &queue->use->serving, packet[3]);
      return ncclSuccess;
    default:
      return FAIL(ncclInternalError, "a copy queue holds the unknown packet %#x", packet[0]);
  }
}

void packets_run(const struct engines *engines, const struct engine_queue *queue, uint64_t end) {
  uint64_t read = PARTCCL_LOAD(uint64_t, queue->memory.read_pointer);
  while (read < end && !engines->helper_stops) {
    const uint32_t *packet = packet_at(engines, queue, read);
    const uint32_t serving = PARTCCL_LOAD(uint32_t, &queue->use->serving);
    if (!is_too_late(engines, packet, serving) &&
        run_packet(engines->device, queue, packet) != ncclSuccess) {
      board_mark_stall(engines->board, engines->rank, PROXY_ENGINE, (int)serving - 1);
    }
    read += bytes_of(packet);
    PARTCCL_STORE(uint64_t, queue->memory.read_pointer, read);
  }
}
