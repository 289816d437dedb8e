// Where there is no SDMA engine, the helper thread stands in for one, with the runtime's copies.
#include "core/error.h"
#include "partccl/queue.h"
#include "transport/engines/parts.h"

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
                               const uint32_t *packet, uint64_t *words) {
  switch (packet[0]) {
    case PARTCCL_SDMA_NOP:
      *words = 1;
      return ncclSuccess;
    case PARTCCL_SDMA_COPY:
      *words = PARTCCL_SDMA_COPY_WORDS;
      return copy(device, address_at(packet + 5), address_at(packet + 3), (size_t)packet[1] + 1);
    case PARTCCL_SDMA_ADD:
      *words = PARTCCL_SDMA_ADD_WORDS;
      return add_one(device, address_at(packet + 1));
    case PARTCCL_SDMA_FENCE:
      *words = PARTCCL_SDMA_FENCE_WORDS;
      PARTCCL_STORE(uint32_t, &queue->status->serving, packet[3]);
      return ncclSuccess;
    default:
      return FAIL(ncclInternalError, "a copy queue holds the unknown packet %#x", packet[0]);
  }
}

void proxy_run(const struct engines *engines, const struct engine_queue *queue, uint64_t end) {
  uint64_t read = PARTCCL_LOAD(uint64_t, queue->memory.read_pointer);
  while (read < end && !engines->helper_stops) {
    const uint32_t *packet = &queue->memory.ring[read % engines->ring_bytes / sizeof(uint32_t)];
    uint64_t words = 0;
    if (run_packet(engines->device, queue, packet, &words) != ncclSuccess) {
      board_mark_stall(engines->board, engines->rank, PROXY_ENGINE,
                       (int)PARTCCL_LOAD(uint32_t, &queue->status->serving) - 1);
      return;
    }
    read += words * sizeof(uint32_t);
    PARTCCL_STORE(uint64_t, queue->memory.read_pointer, read);
  }
}
