#include "collective.h"
#include "fatal.h"

static double bus_factor(int rank_count) {
  return 2.0 * (rank_count - 1) / rank_count;
}

static void issue(const struct call *call) {
  NCCL(ncclAllReduce, call->send, call->receive, call->count, call->type, call->op, call->comm,
       call->stream);
}

static void run_in_mpi(const struct call *call) {
  MPI_Allreduce(call->send == call->receive ? MPI_IN_PLACE : call->send, call->receive,
                (int)call->count, type_in_mpi(call->type),
                reduction_in_mpi((enum reduction)call->op), MPI_COMM_WORLD);
}

const struct collective collective = {
    .name = "all_reduce", .bus_factor = bus_factor, .issue = issue, .run_in_mpi = run_in_mpi};
