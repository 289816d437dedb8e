// What C++ tests cannot reach in the library's C headers.
#ifndef PARTCCL_TEST_UNIT_LIBRARY_H
#define PARTCCL_TEST_UNIT_LIBRARY_H

enum { GROUP_CREWS = 3, GROUP_RANKS = 4 };

struct grouped_call {
  int crew;
  int rank;
  int stream;
  int number;  // out: among its rank's calls
  int batch;   // out: the batch that launched it, counted from 0
  int times_launched;
};

// Submits the calls as one group, to a launcher that only takes notes.
int batch_calls(struct grouped_call *calls, int count);

#endif
