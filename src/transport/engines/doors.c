// Keeps peers' puts out of a rank's windows. Those by stores pass a door in their sender's port.
// Those through queues look at the board, and show there whom they concern.
#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "transport/engines/parts.h"

// An abort must return even if a sender was stopped in the middle of a visit.
enum { PATIENCE_MICROSECONDS = 400000, POLL_MICROSECONDS = 50 };

union door {
  uint64_t whole;
  struct {
    uint32_t is_shut;
    uint32_t visits;
  } halves;
};

static union door *door_of(void *port, int peer) {
  return (union door *)&((partcclPort_t *)port)->doors[peer];
}

static ncclResult_t shut(const struct device *device, union door *door) {
  const uint32_t one = 1;
  if (device->backend->streams)
    return device->backend->memory->upload(device, &door->halves.is_shut, &one, sizeof one);
  __atomic_fetch_or(&door->whole, one, __ATOMIC_SEQ_CST);
  return ncclSuccess;
}

static ncclResult_t look_at(const struct device *device, const union door *door, union door *seen) {
  if (device->backend->streams)
    return device->backend->memory->upload(device, seen, door, sizeof *seen);
  seen->whole = PARTCCL_LOAD(uint64_t, &door->whole);
  return ncclSuccess;
}

static bool pause_for(const struct engines *engines, int sender, int64_t deadline) {
  if (board_presence(engines->board, sender) == RANK_DIED || clock_microseconds() > deadline)
    return false;
  usleep(POLL_MICROSECONDS);
  return true;
}

static ncclResult_t await_visits(const struct engines *engines, int sender, const union door *door,
                                 int64_t deadline) {
  union door seen;
  do {
    TRY(look_at(engines->device, door, &seen));
  } while (seen.halves.visits != 0 && pause_for(engines, sender, deadline));
  return ncclSuccess;
}

// A kernel that stops feeding has already said whom the engine serves.
static void await_queues(const struct engines *engines, int sender, int64_t deadline) {
  const partcclQueueUse_t *uses =
      BOARD_QUEUE_USES(engines->board->on_host, engines->board->site->rank_count, sender);
  const uint32_t own = engines->rank + 1;
  for (const partcclQueueUse_t *use = uses; use < uses + PARTCCL_MAX_QUEUES; use++) {
    while (board_read(&use->feeding) == own && pause_for(engines, sender, deadline)) continue;
    while (board_read(&use->serving) == own && pause_for(engines, sender, deadline)) continue;
  }
}

ncclResult_t engines_shut_out_puts(const struct engines *engines, char *const *heaps,
                                   uint32_t port) {
  const int rank_count = engines->board->site->rank_count;
  const int64_t deadline = clock_microseconds() + PATIENCE_MICROSECONDS;
  ncclResult_t result = ncclSuccess;
  for (int sender = 0; sender < rank_count && result == ncclSuccess; sender++) {
    result = shut(engines->device, door_of(heaps[sender] + port, engines->rank));
  }
  for (int sender = 0; sender < rank_count; sender++) {
    await_queues(engines, sender, deadline);
    if (result == ncclSuccess)
      result =
          await_visits(engines, sender, door_of(heaps[sender] + port, engines->rank), deadline);
  }
  return result;
}
