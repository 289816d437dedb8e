// Four processes get a value from rank 0, add up their shares, and pass the sums round a ring.
//
// It runs on the CPU back end, and so needs no GPU toolkit. On a GPU the calls are the same, with
// buffers from cudaMalloc or hipMalloc, and a stream that is synchronised before results are read.
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RANKS = 4 };

static void check(ncclResult_t result) {
  if (result == ncclSuccess) return;
  fprintf(stderr, "%s: %s\n", ncclGetErrorString(result), ncclGetLastError(NULL));
  exit(1);
}

static void run_rank(ncclUniqueId id, int rank) {
  ncclComm_t comm = NULL;
  check(ncclCommInitRank(&comm, RANKS, id, rank));

  int unit = rank == 0 ? 10 : 0;
  check(ncclBroadcast(&unit, &unit, 1, ncclInt, 0, comm, NULL));

  // Each rank has a share for each rank, and gets the sum of those for itself.
  int shares[RANKS], sum = 0;
  for (int peer = 0; peer < RANKS; peer++) shares[peer] = unit * peer + rank;
  check(ncclReduceScatter(shares, &sum, 1, ncclInt, ncclSum, comm, NULL));

  // In a group, so that no rank's send waits for a receive that is queued behind another send.
  int from_left = 0;
  check(ncclGroupStart());
  check(ncclSend(&sum, 1, ncclInt, (rank + 1) % RANKS, comm, NULL));
  check(ncclRecv(&from_left, 1, ncclInt, (rank + RANKS - 1) % RANKS, comm, NULL));
  check(ncclGroupEnd());

  int all[RANKS];
  check(ncclAllGather(&from_left, all, 1, ncclInt, comm, NULL));
  if (rank == 0) printf("sums after one turn: %d %d %d %d\n", all[0], all[1], all[2], all[3]);
  check(ncclCommDestroy(comm));
}

int main(void) {
  setenv("PARTCCL_BACKEND", "cpu", 1);

  // All ranks need the same id. With MPI you would broadcast it; here it goes through a pipe.
  int ids[2];
  if (pipe(ids) != 0) return 1;
  ncclUniqueId id;
  for (int rank = 1; rank < RANKS; rank++) {
    const pid_t child = fork();
    if (child < 0) return 1;
    if (child > 0) continue;
    close(ids[1]);
    if (read(ids[0], &id, sizeof id) != sizeof id) return 1;
    run_rank(id, rank);
    return 0;
  }
  check(ncclGetUniqueId(&id));
  for (int rank = 1; rank < RANKS; rank++) {
    if (write(ids[1], &id, sizeof id) != sizeof id) return 1;
  }
  run_rank(id, 0);

  int status = 0;
  while (status == 0 && wait(&status) > 0) continue;
  return status != 0;
}
