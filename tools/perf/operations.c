#include "operations.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "fatal.h"
#include "rccl/extras.h"
#include "shape.h"

// NCCL has the first three from 2.28 on, and only RCCL has the others.
#pragma weak ncclAlltoAll
#pragma weak ncclGather
#pragma weak ncclScatter
#pragma weak ncclAlltoAllv
#pragma weak ncclAllReduceWithBias

const char *const operation_names[] = {
    "all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce",    "alltoall",
    "gather",     "scatter",    "sendrecv",       "hypercube", "alltoallv", "all_reduce_bias",
    NULL};

// Every collective starts with the same four arguments.
#define COLLECTIVE(function, call, ...)                                                    \
  NCCL(function, (call)->send, (call)->receive, (call)->shape->count, (call)->shape->type, \
       __VA_ARGS__)

static void all_reduce(const struct call *call) {
  COLLECTIVE(ncclAllReduce, call, call->op, call->comm, call->stream);
}

static void all_reduce_bias(const struct call *call) {
  COLLECTIVE(ncclAllReduceWithBias, call, call->op, call->comm, call->stream, call->bias);
}

static void all_gather(const struct call *call) {
  COLLECTIVE(ncclAllGather, call, call->comm, call->stream);
}

static void reduce_scatter(const struct call *call) {
  COLLECTIVE(ncclReduceScatter, call, call->op, call->comm, call->stream);
}

static void broadcast(const struct call *call) {
  COLLECTIVE(ncclBroadcast, call, call->shape->root, call->comm, call->stream);
}

static void reduce(const struct call *call) {
  COLLECTIVE(ncclReduce, call, call->op, call->shape->root, call->comm, call->stream);
}

static void alltoall(const struct call *call) {
  COLLECTIVE(ncclAlltoAll, call, call->comm, call->stream);
}

static void gather(const struct call *call) {
  COLLECTIVE(ncclGather, call, call->shape->root, call->comm, call->stream);
}

static void scatter(const struct call *call) {
  COLLECTIVE(ncclScatter, call, call->shape->root, call->comm, call->stream);
}

static int neighbour(const struct call *call, int distance) {
  return (call->rank + call->shape->rank_count + distance) % call->shape->rank_count;
}

static void sendrecv(const struct call *call) {
  const struct shape *shape = call->shape;
  NCCL(ncclGroupStart);
  NCCL(ncclSend, call->send, shape->count, shape->type, neighbour(call, 1), call->comm,
       call->stream);
  NCCL(ncclRecv, call->receive, shape->count, shape->type, neighbour(call, -1), call->comm,
       call->stream);
  NCCL(ncclGroupEnd);
}

// An all-gather: a rank copies its own block, and then swaps all it has with ever farther partners.
static void hypercube(const struct call *call) {
  const struct shape *shape = call->shape;
  const size_t block_bytes = shape->count * type_bytes(shape->type);
  if (call->step == 0) {
    unsigned char *own = call->receive + ((size_t)call->rank * block_bytes);
    if (own != call->send) require(client_open()->copy(own, call->send, block_bytes, call->stream));
    return;
  }
  const size_t held = (size_t)1 << (call->step - 1);
  const size_t first = (size_t)call->rank & ~(held - 1);
  const int partner = call->rank ^ (int)held;
  NCCL(ncclGroupStart);
  NCCL(ncclSend, call->receive + (first * block_bytes), held * shape->count, shape->type, partner,
       call->comm, call->stream);
  NCCL(ncclRecv, call->receive + ((first ^ held) * block_bytes), held * shape->count, shape->type,
       partner, call->comm, call->stream);
  NCCL(ncclGroupEnd);
}

struct blocks {
  size_t *counts;
  size_t *offsets;
};

// The caller frees the counts.
static struct blocks blocks_of(const struct call *call, bool are_sent) {
  const int ranks = call->shape->rank_count;
  size_t *counts = allocate_array(2 * (size_t)ranks, sizeof *counts);
  size_t *offsets = counts + ranks;
  for (int peer = 0; peer < ranks; peer++) {
    counts[peer] = are_sent ? shape_block_count(call->shape, call->rank, peer)
                            : shape_block_count(call->shape, peer, call->rank);
    if (peer > 0) offsets[peer] = offsets[peer - 1] + counts[peer - 1];
  }
  return (struct blocks){counts, offsets};
}

static void exchange_blocks(const struct call *call, struct blocks sent, struct blocks received) {
  const ncclDataType_t type = call->shape->type;
  NCCL(ncclGroupStart);
  for (int peer = 0; peer < call->shape->rank_count; peer++) {
    if (sent.counts[peer]) {
      NCCL(ncclSend, call->send + (sent.offsets[peer] * type_bytes(type)), sent.counts[peer], type,
           peer, call->comm, call->stream);
    }
    if (received.counts[peer]) {
      NCCL(ncclRecv, call->receive + (received.offsets[peer] * type_bytes(type)),
           received.counts[peer], type, peer, call->comm, call->stream);
    }
  }
  NCCL(ncclGroupEnd);
}

// RCCL has a call for it. With NCCL it is a group of messages.
static void alltoallv(const struct call *call) {
  const struct blocks sent = blocks_of(call, true);
  const struct blocks received = blocks_of(call, false);
  if (ncclAlltoAllv) {
    NCCL(ncclAlltoAllv, call->send, sent.counts, sent.offsets, call->receive, received.counts,
         received.offsets, call->shape->type, call->comm, call->stream);
  } else {
    exchange_blocks(call, sent, received);
  }
  free(sent.counts);
  free(received.counts);
}

#define MPI_ELEMENTS(call) (int)(call)->shape->count, type_in_mpi((call)->shape->type)
#define MPI_OPERATOR(call) reduction_in_mpi((enum reduction)(call)->op)

static void mpi_all_reduce(const struct call *call) {
  MPI_Allreduce(call->send == call->receive ? MPI_IN_PLACE : call->send, call->receive,
                MPI_ELEMENTS(call), MPI_OPERATOR(call), MPI_COMM_WORLD);
}

static void mpi_all_gather(const struct call *call) {
  MPI_Allgather(call->send, MPI_ELEMENTS(call), call->receive, MPI_ELEMENTS(call), MPI_COMM_WORLD);
}

static void mpi_reduce_scatter(const struct call *call) {
  MPI_Reduce_scatter_block(call->send, call->receive, MPI_ELEMENTS(call), MPI_OPERATOR(call),
                           MPI_COMM_WORLD);
}

// MPI's has one buffer.
static void mpi_broadcast(const struct call *call) {
  if (call->rank == call->shape->root) memcpy(call->receive, call->send, shape_bytes(call->shape));
  MPI_Bcast(call->receive, MPI_ELEMENTS(call), call->shape->root, MPI_COMM_WORLD);
}

// Open MPI uses any receive buffer that another rank gives it.
static void *on_root(const struct call *call) {
  return call->rank == call->shape->root ? call->receive : NULL;
}

static void mpi_reduce(const struct call *call) {
  MPI_Reduce(call->send, on_root(call), MPI_ELEMENTS(call), MPI_OPERATOR(call), call->shape->root,
             MPI_COMM_WORLD);
}

static void mpi_alltoall(const struct call *call) {
  MPI_Alltoall(call->send, MPI_ELEMENTS(call), call->receive, MPI_ELEMENTS(call), MPI_COMM_WORLD);
}

static void mpi_gather(const struct call *call) {
  MPI_Gather(call->send, MPI_ELEMENTS(call), on_root(call), MPI_ELEMENTS(call), call->shape->root,
             MPI_COMM_WORLD);
}

static void mpi_scatter(const struct call *call) {
  MPI_Scatter(call->send, MPI_ELEMENTS(call), call->receive, MPI_ELEMENTS(call), call->shape->root,
              MPI_COMM_WORLD);
}

static void mpi_sendrecv(const struct call *call) {
  MPI_Sendrecv(call->send, MPI_ELEMENTS(call), neighbour(call, 1), 0, call->receive,
               MPI_ELEMENTS(call), neighbour(call, -1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

const struct operation operations[OPERATION_COUNT] = {
    [ALL_REDUCE] = {.function = "ncclAllReduce",
                    .operators = ANY_OPERATOR,
                    .bus_passes = 2,
                    .issue = all_reduce,
                    .run_in_mpi = mpi_all_reduce},
    [ALL_GATHER] = {.function = "ncclAllGather",
                    .splits_output = true,
                    .bus_passes = 1,
                    .issue = all_gather,
                    .run_in_mpi = mpi_all_gather},
    [REDUCE_SCATTER] = {.function = "ncclReduceScatter",
                        .operators = ANY_OPERATOR,
                        .splits_input = true,
                        .bus_passes = 1,
                        .issue = reduce_scatter,
                        .run_in_mpi = mpi_reduce_scatter},
    [BROADCAST] = {.function = "ncclBroadcast",
                   .direction = FROM_ROOT,
                   .issue = broadcast,
                   .run_in_mpi = mpi_broadcast},
    [REDUCE] = {.function = "ncclReduce",
                .operators = ANY_OPERATOR,
                .direction = TO_ROOT,
                .issue = reduce,
                .run_in_mpi = mpi_reduce},
    [ALLTOALL] = {.function = "ncclAlltoAll",
                  .splits_input = true,
                  .splits_output = true,
                  .overlap_is_unchecked = true,
                  .bus_passes = 1,
                  .issue = alltoall,
                  .run_in_mpi = mpi_alltoall},
    [GATHER] = {.function = "ncclGather",
                .direction = TO_ROOT,
                .splits_output = true,
                .bus_passes = 1,
                .issue = gather,
                .run_in_mpi = mpi_gather},
    [SCATTER] = {.function = "ncclScatter",
                 .direction = FROM_ROOT,
                 .splits_input = true,
                 .bus_passes = 1,
                 .issue = scatter,
                 .run_in_mpi = mpi_scatter},
    [SENDRECV] = {.function = "ncclSend",
                  .overlap_is_unchecked = true,
                  .issue = sendrecv,
                  .run_in_mpi = mpi_sendrecv},
    [HYPERCUBE] = {.function = "ncclSend", .splits_output = true, .issue = hypercube},
    [ALLTOALLV] = {.function = "ncclSend",
                   .splits_input = true,
                   .splits_output = true,
                   .overlap_is_unchecked = true,
                   .bus_passes = 1,
                   .issue = alltoallv},
    [ALL_REDUCE_BIAS] = {.function = "ncclAllReduceWithBias",
                         .operators = SUM_WITH_BIAS,
                         .bus_passes = 2,
                         .issue = all_reduce_bias},
};

const char *operation_obstacle(enum operation_id operation, int rank_count, bool in_mpi) {
  if (in_mpi) return operations[operation].run_in_mpi ? NULL : "MPI has no such call";
  if (!dlsym(RTLD_DEFAULT, operations[operation].function)) {
    return operation == ALL_REDUCE_BIAS ? "only RCCL has it; put librccl.so.1 in LD_PRELOAD"
                                        : "the library has no such call";
  }
  if (operation == HYPERCUBE && (rank_count & (rank_count - 1)) != 0) {
    return "the number of ranks is not a power of two";
  }
  return NULL;
}
