// A program of someone else's: two ranks on the CPU sum three floats.
#include <stdio.h>
#include <stdlib.h>

#ifdef USE_RCCL
#include <rccl/rccl.h>
#else
#include <nccl.h>
#endif

enum { RANKS = 2, COUNT = 3 };

static void must(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s: %s\n", ncclGetErrorString(result), ncclGetLastError(NULL));
  exit(EXIT_FAILURE);
}

int main(void) {
  float values[RANKS][COUNT] = {{1, 2, 3}, {10, 20, 30}};
  const int devices[RANKS] = {0, 0};
  ncclComm_t comms[RANKS];
  must(ncclCommInitAll(comms, RANKS, devices));

  must(ncclGroupStart());
  for (int rank = 0; rank < RANKS; rank++) {
    must(ncclAllReduce(values[rank], values[rank], COUNT, ncclFloat, ncclSum, comms[rank], NULL));
  }
  must(ncclGroupEnd());

  for (int rank = 0; rank < RANKS; rank++) {
    printf("rank %d: %g %g %g\n", rank, values[rank][0], values[rank][1], values[rank][2]);
    must(ncclCommDestroy(comms[rank]));
  }
  return EXIT_SUCCESS;
}
