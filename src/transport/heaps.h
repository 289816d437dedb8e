// Every rank's scratch, mapped into this process. The heaps of one device share an allocation, an
// arena, so that a process maps one for each device and not one for each rank.
#ifndef PARTCCL_TRANSPORT_HEAPS_H
#define PARTCCL_TRANSPORT_HEAPS_H

#include "transport/site.h"

struct heaps {
  const struct site *site;
  struct mapping arenas[MAX_RANKS];  // by the lowest rank on the device
  char *of_rank[MAX_RANKS];
};

// Allocates the arenas whose lowest rank is in this process.
ncclResult_t heaps_allocate(struct heaps *heaps, const struct site *site);
bool heaps_export(const struct heaps *heaps, uint64_t arena, struct ticket *ticket);
ncclResult_t heaps_import(struct heaps *heaps, int arena, const struct ticket *ticket);
// Once all arenas are mapped: tells this process's ranks where everything is.
ncclResult_t heaps_initialize(struct heaps *heaps, struct board *board_on_device);
// The rank's heap. The lowest rank of an arena has what the allocation was rounded up by.
size_t heaps_bytes_of(const struct heaps *heaps, int rank);
// Accepts one that is all zeros.
void heaps_release(struct heaps *heaps);

#endif
