// Where the ranks of a communicator are, as one process sees it.
#ifndef PARTCCL_TRANSPORT_SITE_H
#define PARTCCL_TRANSPORT_SITE_H

#include "device/device.h"
#include "transport/courier.h"

struct site_rank {
  int process;
  int first_on_device;  // the lowest rank on the same device
  size_t heap_bytes;
  const struct device *device;  // NULL in other processes
};

// Processes are numbered in the order of their lowest ranks.
struct site {
  int rank_count;
  int process_count;
  int process;                  // this one
  const struct device *device;  // that of its lowest rank
  uint64_t first_epoch;
  size_t stage_bytes;  // of each rank's part: a multiple of 2 MiB, or 0
  struct site_rank ranks[MAX_RANKS];
  struct courier_address couriers[MAX_RANKS];  // by process
};

int site_lowest_rank(const struct site *site, int process);

// Lets every device of this process reach a mapping that `owner` has.
bool site_grant(const struct site *site, const struct device *owner, const struct mapping *mapping);

#endif
