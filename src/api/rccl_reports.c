#include "api/rccl_reports.h"

#include <inttypes.h>

#include "api/collective_call.h"
#include "coll/copies.h"
#include "coll/grid.h"
#include "core/log.h"

enum { RCCL_LL, RCCL_LL128, RCCL_SIMPLE };

struct choice {
  enum algorithm_choice algorithm;
  int protocol;
};

static struct choice choice_in(const struct plan *plan, bool goes_direct) {
  if (goes_direct) return (struct choice){ALGO_DIRECT, RCCL_SIMPLE};
  switch ((enum algorithm)plan->algorithm) {
    case ALGORITHM_WORDS:
      return (struct choice){ALGO_ONE_SHOT, RCCL_LL};
    case ALGORITHM_LINES_ONE_SHOT:
      return (struct choice){ALGO_ONE_SHOT, RCCL_LL128};
    case ALGORITHM_LINES_TWO_SHOT:
      return (struct choice){ALGO_TWO_SHOT, RCCL_LL128};
    case ALGORITHM_WHOLE:
      return (struct choice){ALGO_ONE_SHOT, RCCL_SIMPLE};
    case ALGORITHM_ENGINES:
      return (struct choice){ALGO_ENGINES, RCCL_SIMPLE};
    case ALGORITHM_STAGED:
      break;
  }
  return (struct choice){ALGO_STAGED, RCCL_SIMPLE};
}

static ncclResult_t plan_call(const struct crew *crew, int number, uint64_t count,
                              ncclDataType_t type, struct schedule *schedule) {
  static const enum collective collectives[] = {[RCCL_BROADCAST] = COLLECTIVE_BROADCAST,
                                                [RCCL_REDUCE] = COLLECTIVE_REDUCE,
                                                [RCCL_ALL_GATHER] = COLLECTIVE_ALL_GATHER,
                                                [RCCL_REDUCE_SCATTER] = COLLECTIVE_REDUCE_SCATTER,
                                                [RCCL_ALL_REDUCE] = COLLECTIVE_ALL_REDUCE};
  if ((size_t)number >= sizeof collectives / sizeof *collectives) {
    return FAIL(ncclInvalidArgument, "there is no report on RCCL's collective %d", number);
  }
  // rccl-tests asks about empty calls too, which the planner never sees.
  const struct request request = {
      .count = count > 0 ? count : 1, .type = type, .collective = collectives[number]};
  TRY(check_call_size(
      count, HAS_FLOW(request, SEND_SLICED | RECV_SLICED) ? crew->shape.rank_count : 1, type));
  plan_collective(&crew->shape, &crew->scratch, &request, schedule);
  return ncclSuccess;
}

static ncclResult_t report(ncclComm_t comm, int collective, uint64_t count, ncclDataType_t type,
                           bool is_registered, int *algorithm, int *protocol, int *blocks) {
  const char *function = is_registered ? "rcclSymKGetInfo" : "rcclGetAlgoInfo";
  if (!algorithm || !protocol || !blocks) {
    return FAIL(ncclInvalidArgument, "%s: the place for a result is NULL", function);
  }
  TRY(comm_acquire(comm, function));
  const struct crew *crew = comm->seat->crew;
  // The room on a GPU depends on a stream, which is not given.
  struct task task = {.seat = comm->seat,
                      .min_blocks = comm->seat->options.min_blocks,
                      .max_blocks = comm->seat->options.max_blocks,
                      .room = crew->shape.on_cpu ? 1 : MAX_BLOCKS};
  const ncclResult_t result = plan_call(crew, collective, count, type, &task.schedule);
  if (result == ncclSuccess &&
      copies_are_chosen(comm->seat, ONLY_MOVES(task.schedule.plan), NULL)) {
    *algorithm = ALGO_ENGINES;
    *protocol = RCCL_SIMPLE;
    *blocks = 0;
  } else if (result == ncclSuccess) {
    const bool goes_direct =
        task.schedule.plan.tries_direct && (is_registered || crew->shape.one_address_space);
    const struct choice choice = choice_in(&task.schedule.plan, goes_direct);
    *algorithm = choice.algorithm;
    *protocol = choice.protocol;
    *blocks = grid_blocks(&task, goes_direct);
  }
  comm_release(comm);
  return result;
}

ncclResult_t rcclGetAlgoInfo(ncclComm_t comm, int collective, uint64_t count, ncclDataType_t type,
                             int collNetSupport, int nvlsSupport, int numPipeOps, int *algorithm,
                             int *protocol, int *blocks) {
  (void)collNetSupport;
  (void)nvlsSupport;
  (void)numPipeOps;
  return report(comm, collective, count, type, false, algorithm, protocol, blocks);
}

ncclResult_t rcclSymKGetInfo(ncclComm_t comm, int collective, uint64_t count, ncclDataType_t type,
                             ncclRedOp_t op, int *algorithm, int *protocol, int *blocks) {
  (void)op;
  return report(comm, collective, count, type, true, algorithm, protocol, blocks);
}

static ncclResult_t look_up(const char *const *names, size_t count, int number, const char **name) {
  if (!name) return FAIL(ncclInvalidArgument, "the place for the name is NULL");
  if ((size_t)number >= count || !names[number]) {
    return FAIL(ncclInvalidArgument, "%d is not a number from rcclGetAlgoInfo", number);
  }
  *name = names[number];
  return ncclSuccess;
}

ncclResult_t rcclGetAlgoName(int algorithm, const char **name) {
  static const char *const names[] = {[ALGO_ONE_SHOT] = "oneshot",
                                      [ALGO_TWO_SHOT] = "twoshot",
                                      [ALGO_DIRECT] = "direct",
                                      [ALGO_STAGED] = "staged",
                                      [ALGO_ENGINES] = "engines"};
  return look_up(names, sizeof names / sizeof *names, algorithm, name);
}

ncclResult_t rcclGetProtocolName(int protocol, const char **name) {
  static const char *const names[] = {
      [RCCL_LL] = "LL", [RCCL_LL128] = "LL128", [RCCL_SIMPLE] = "SIMPLE"};
  return look_up(names, sizeof names / sizeof *names, protocol, name);
}

// ncclCommDump, under the name that C++ gives it.
// NOLINTNEXTLINE(misc-use-internal-linkage)
ncclResult_t comm_dump(ncclComm_t comm, void *map) __asm__(
    "_Z12ncclCommDumpP8ncclCommRSt13unordered_mapINSt7__cxx1112basic_stringIcSt11char_"
    "traitsIcESaIcEEES7_St4hashIS7_ESt8equal_toIS7_ESaISt4pairIKS7_S7_EEE");

// PyTorch calls it from its watchdog when a call hangs, so it waits for nothing.
ncclResult_t comm_dump(ncclComm_t comm, void *map) {
  (void)map;
  TRY(comm_acquire(comm, "ncclCommDump"));
  WARN("comm %p (hash %#" PRIx64 ") is rank %d of %d on device %d: %s", (void *)comm, comm->hash,
       comm->rank, comm->rank_count, comm->ordinal, pncclGetErrorString(comm_state(comm)));
  comm_release(comm);
  return ncclSuccess;
}
