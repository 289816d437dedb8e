#include "transport/site.h"

int site_lowest_rank(const struct site *site, int process) {
  int rank = 0;
  while (site->ranks[rank].process != process) rank++;
  return rank;
}

bool site_grant(const struct site *site, const struct device *owner,
                const struct mapping *mapping) {
  const struct device *previous = owner;
  for (int rank = 0; rank < site->rank_count; rank++) {
    const struct device *device = site->ranks[rank].device;
    if (!device || device == owner || device == previous) continue;
    if (!device->backend->memory->grant(device, owner, mapping)) return false;
    previous = device;
  }
  return true;
}
