#include "transport/heaps.h"

#include "core/error.h"
#include "core/log.h"

// An arena is mapped on its own device if this process uses that.
static const struct device *device_for(const struct site *site, int arena) {
  for (int rank = arena; rank < site->rank_count; rank++) {
    const struct site_rank *place = &site->ranks[rank];
    if (place->first_on_device == arena && place->device) return place->device;
  }
  return site->device;
}

// Of the heaps in the arena that belong to `lowest` and higher ranks. The highest comes first.
static size_t bytes_from(const struct site *site, int arena, int lowest) {
  size_t bytes = 0;
  for (int rank = lowest; rank < site->rank_count; rank++) {
    if (site->ranks[rank].first_on_device == arena) bytes += site->ranks[rank].heap_bytes;
  }
  return bytes;
}

static ncclResult_t grant(const struct heaps *heaps, int arena) {
  if (site_grant(heaps->site, device_for(heaps->site, arena), &heaps->arenas[arena])) {
    return ncclSuccess;
  }
  return FAIL(ncclInvalidUsage,
              "not every GPU of this process can reach the memory of rank %d's. Ranks without peer "
              "access are not supported",
              arena);
}

ncclResult_t heaps_allocate(struct heaps *heaps, const struct site *site) {
  heaps->site = site;
  for (int rank = 0; rank < site->rank_count; rank++) {
    const struct device *device = site->ranks[rank].device;
    if (!device || site->ranks[rank].first_on_device != rank) continue;
    const size_t bytes = bytes_from(site, rank, rank);
    TRY(device->backend->memory->allocate(device, bytes, MEMORY_FOR_SCRATCH, &heaps->arenas[rank]));
    INFO(SUBSYS_ALLOC, "%zu bytes of scratch for the ranks on device %d", bytes, device->ordinal);
    TRY(grant(heaps, rank));
  }
  return ncclSuccess;
}

bool heaps_export(const struct heaps *heaps, uint64_t arena, struct ticket *ticket) {
  if (arena >= (uint64_t)heaps->site->rank_count) return false;
  const struct site_rank *owner = &heaps->site->ranks[arena];
  return owner->device && (uint64_t)owner->first_on_device == arena &&
         owner->device->backend->memory->export_ticket(owner->device, &heaps->arenas[arena],
                                                       ticket);
}

ncclResult_t heaps_import(struct heaps *heaps, int arena, const struct ticket *ticket) {
  const struct device *device = device_for(heaps->site, arena);
  const ncclResult_t result =
      device->backend->memory->import_ticket(device, ticket, &heaps->arenas[arena]);
  if (result != ncclSuccess) {
    return FAIL(result,
                "cannot map the memory of rank %d: %s. Ranks that cannot map each other, such as "
                "MIG instances, are not supported",
                arena, error_text_of_thread());
  }
  return grant(heaps, arena);
}

ncclResult_t heaps_initialize(struct heaps *heaps, struct board *board_on_device) {
  const struct site *site = heaps->site;
  struct heap_state state = {.calls = site->first_epoch << CALL_FRACTION_BITS,
                             .board = board_on_device};
  for (int rank = 0; rank < site->rank_count; rank++) {
    const int arena = site->ranks[rank].first_on_device;
    heaps->of_rank[rank] = heaps->arenas[arena].base + bytes_from(site, arena, rank + 1);
    state.heaps[rank] = heaps->of_rank[rank];
    state.started_calls[rank] = state.calls;
  }
  for (int rank = 0; rank < site->rank_count; rank++) {
    const struct device *device = site->ranks[rank].device;
    if (device)
      TRY(device->backend->memory->upload(device, state.heaps[rank], &state, sizeof state));
  }
  return ncclSuccess;
}

size_t heaps_bytes_of(const struct heaps *heaps, int rank) {
  if (!heaps->of_rank[rank]) return 0;
  const struct site_rank *place = &heaps->site->ranks[rank];
  if (place->first_on_device != rank) return place->heap_bytes;
  return heaps->arenas[rank].bytes - bytes_from(heaps->site, rank, rank + 1);
}

void heaps_release(struct heaps *heaps) {
  for (int arena = 0; arena < MAX_RANKS; arena++) {
    if (!heaps->arenas[arena].base) continue;
    const struct device *device = device_for(heaps->site, arena);
    device->backend->memory->release(device, &heaps->arenas[arena]);
  }
}
