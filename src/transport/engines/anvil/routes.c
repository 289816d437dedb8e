#include "transport/engines/anvil/routes.h"

#include <limits.h>

#include "topology/pci.h"

enum { HIVE_PLACES = 8, ANY_ENGINE = -1 };

// A queue's peers wait for each other's batches. Beyond so many, a detour by the host costs less.
enum { PEERS_BEFORE_HOST_RINGS = 8 };

// The engine of an unpartitioned MI300X that is wired closest to the link, by source and target.
static const uint8_t package_map[HIVE_PLACES][HIVE_PLACES] = {
    {0, 14, 12, 2, 4, 8, 10, 6}, {14, 0, 2, 10, 8, 4, 6, 12}, {10, 2, 0, 12, 14, 6, 4, 8},
    {2, 12, 10, 0, 6, 14, 8, 4}, {4, 8, 14, 6, 0, 10, 12, 2}, {8, 4, 6, 14, 12, 0, 2, 10},
    {10, 6, 4, 8, 12, 2, 0, 14}, {6, 12, 8, 4, 2, 10, 14, 0}};

static bool is_on_map(const struct partition *partition) {
  return partition->hive_place >= 0 && partition->hive_place < HIVE_PLACES;
}

struct engine_choice route_choose_engine(const struct engine_question *question) {
  const struct partition *from = question->from;
  const struct partition *to = question->to;
  const int engines = question->host_engines + question->xgmi_engines;
  // A mask of several bits names a class of engines, and no preference.
  const uint32_t mask = question->preferred_mask;
  if (__builtin_popcount(mask) == 1 && __builtin_ctz(mask) < engines) {
    return (struct engine_choice){__builtin_ctz(mask), ENGINE_PREFERRED};
  }
  // The driver's id is a hash, which spreads the peers where the map cannot.
  if (!is_on_map(from) || !is_on_map(to)) {
    return (struct engine_choice){(int)(to->gpu_id % engines), ENGINE_FOLDED};
  }
  const int mapped = package_map[from->hive_place][to->hive_place];
  if (question->xgmi_engines > 0 && mapped < engines) {
    return (struct engine_choice){mapped, ENGINE_FROM_MAP};
  }
  const int sum = mapped / 2 + pci_function(from->bus_id) + pci_function(to->bus_id);
  return (struct engine_choice){sum % engines, ENGINE_FOLDED};
}

static int least_loaded(const struct anvil *anvil, const int *peers_of_queue, int engine) {
  int best = ANVIL_NO_QUEUE;
  int best_load = INT_MAX;
  for (int i = 0; i < anvil->queue_count; i++) {
    const struct anvil_queue *queue = &anvil->queues[i];
    int load = peers_of_queue[i];
    if (!queue->only_host_can_ring && load < PEERS_BEFORE_HOST_RINGS)
      load -= PEERS_BEFORE_HOST_RINGS;
    if ((engine == ANY_ENGINE || queue->engine == engine) && load < best_load) {
      best = i;
      best_load = load;
    }
  }
  return best;
}

void route_share_queues(const struct engine_choice *choices, int rank_count, int rank,
                        struct anvil *anvil) {
  int peers_of_queue[ANVIL_MAX_QUEUES] = {0};
  for (int peer = 0; peer < rank_count; peer++) anvil->queue_of_peer[peer] = ANVIL_NO_QUEUE;
  // Those without a queue on their own engine come last, and so fill the gaps.
  for (int pass = 0; pass < 2; pass++) {
    for (int peer = 0; peer < rank_count; peer++) {
      int *queue = &anvil->queue_of_peer[peer];
      if (peer == rank || *queue != ANVIL_NO_QUEUE) continue;
      *queue = least_loaded(anvil, peers_of_queue, pass == 0 ? choices[peer].engine : ANY_ENGINE);
      if (*queue != ANVIL_NO_QUEUE) peers_of_queue[*queue]++;
    }
  }
}

// A kernel's write goes to the engine that owns the first byte of its 32-byte block.
bool route_misses_doorbell(uintptr_t address) {
  enum { HALF_AREA = 0x1000, FIRST_ENGINE = 0x800, ENGINE_BYTES = 0x50, BLOCK_BYTES = 32 };
  const unsigned offset = address % HALF_AREA;
  return offset >= FIRST_ENGINE && offset % BLOCK_BYTES > (offset - FIRST_ENGINE) % ENGINE_BYTES;
}
