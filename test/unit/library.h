// What C++ tests cannot reach in the library's C headers.
#ifndef PARTCCL_TEST_UNIT_LIBRARY_H
#define PARTCCL_TEST_UNIT_LIBRARY_H

#include "kernels/args.h"

enum { COLLECTIVE_KINDS = 8, GROUP_CREWS = 3, GROUP_RANKS = 4 };

extern const enum collective all_collectives[COLLECTIVE_KINDS];

struct grouped_call {
  int crew;
  int rank;
  int stream;
  // A call with bytes is a brief all-reduce between these addresses.
  uint64_t bytes;
  uintptr_t send;
  uintptr_t recv;
  int number;  // out: among its rank's calls
  int batch;   // out: the launch that had it, counted from 0
  int times_launched;
};

// Submits the calls as one group, to a launcher that only takes notes. Returns the launches.
int batch_calls(struct grouped_call *calls, int count);

#endif
