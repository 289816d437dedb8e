#include "comm/health.h"

#include <stdlib.h>

#include "coll/watch/wording.h"
#include "core/clock.h"
#include "core/error.h"
#include "core/log.h"

struct diagnosis {
  ncclResult_t result;
  int culprit;  // or -1
};

static const struct shared_board *board_of(const struct ncclComm *comm) {
  return &comm->seat->crew->transport.board;
}

static int culprit_of(const struct shared_board *board, int rank) {
  return (int)(board_read(&board->on_host->ranks[rank].culprit) % MAX_RANKS);
}

// A mismatch, a stall or a death makes ranks leave, so it is the deeper cause if there are both.
static uint32_t depth_of_fault(const struct shared_board *board, int rank) {
  const uint32_t fault = board_read(&board->on_host->ranks[rank].fault);
  const bool is_death =
      fault == FAULT_PEER_GONE && board_presence(board, culprit_of(board, rank)) == RANK_DIED;
  return (2 * fault) + is_death;
}

static int find_witness(const struct shared_board *board) {
  int witness = 0;
  for (int rank = 1; rank < board->site->rank_count; rank++) {
    if (depth_of_fault(board, rank) > depth_of_fault(board, witness)) witness = rank;
  }
  return witness;
}

static void describe_stall(int rank, int engine, int peer, struct text *text) {
  if (engine == PROXY_ENGINE) {
    text_append(text, "the helper thread that copies for rank %d", rank);
  } else {
    text_append(text, "rank %d's queue on SDMA engine %d", rank, engine);
  }
  text_append(text, " has stalled");
  if (peer != rank) text_append(text, " in a transfer to rank %d", peer);
  text_append(text, ". PARTCCL_ENGINE_TIMEOUT_MS sets how long it may");
}

const char *health_describe_fate(enum presence presence) {
  if (presence == RANK_REVOKED) return "has revoked its communicator, or failed to start a call";
  if (presence == RANK_DESTROYED) return "has destroyed its communicator";
  if (presence == RANK_ABORTED) return "has aborted its communicator, or failed";
  return "has died, or exited without destroying its communicator";
}

// A rank that gave up may have done so because another died.
static void describe_loss(const struct ncclComm *comm, int culprit, struct text *text) {
  const enum presence fate = board_presence(board_of(comm), culprit);
  const int dead = fate == RANK_DIED ? -1 : watch_find_dead(board_of(comm));
  text_append(text, "a call cannot end, as ");
  if (dead >= 0) text_append(text, "rank %d %s, and ", dead, health_describe_fate(RANK_DIED));
  text_append(text, "rank %d %s%s", culprit, health_describe_fate(fate),
              gather_excuse(&comm->seat->crew->transport.gather, culprit));
}

static struct diagnosis describe_fault(const struct ncclComm *comm, struct text *text) {
  const struct shared_board *board = board_of(comm);
  const int witness = find_witness(board);
  const struct board_rank *report = &board->on_host->ranks[witness];
  const int culprit = culprit_of(board, witness);
  const int other = culprit == comm->rank ? witness : culprit;
  if (board_read(&report->fault) == FAULT_MISMATCH) {
    text_append(text, "ranks disagree on a call: rank %d made ", witness);
    signature_describe((struct signature){report->counts[0], report->kinds[0]}, text);
    text_append(text, " and rank %d made ", culprit);
    signature_describe((struct signature){report->counts[1], report->kinds[1]}, text);
    return (struct diagnosis){ncclInvalidUsage, other};
  }
  if (board_read(&report->fault) == FAULT_STALLED_QUEUE) {
    describe_stall(witness, report->engine, culprit, text);
    return (struct diagnosis){witness == comm->rank ? ncclSystemError : ncclRemoteError, witness};
  }
  describe_loss(comm, culprit, text);
  return (struct diagnosis){culprit == comm->rank ? ncclInvalidUsage : ncclRemoteError, culprit};
}

static struct diagnosis describe_verdict(const struct ncclComm *comm, ncclResult_t verdict,
                                         struct text *text) {
  const struct bulletin *bulletin = board_of(comm)->bulletin;
  text_append(text, "%.*s", ERROR_TEXT_BYTES, bulletin->cause);
  const int first = rank_set_next(&bulletin->culprits, 0);
  return (struct diagnosis){
      verdict, first != comm->rank ? first : rank_set_next(&bulletin->culprits, first + 1)};
}

// Under MPS, a client's death can make the others' launches fail.
static struct diagnosis describe_launch_error(const struct ncclComm *comm, ncclResult_t error,
                                              struct text *text) {
  if (error == ncclUnhandledCudaError) board_look_for_deaths(board_of(comm));
  const int dead = error == ncclUnhandledCudaError ? watch_find_dead(board_of(comm)) : -1;
  if (dead >= 0) text_append(text, "rank %d %s, and ", dead, health_describe_fate(RANK_DIED));
  text_append(text, "rank %d has failed to start a call%s", comm->rank,
              gather_excuse(&comm->seat->crew->transport.gather, comm->rank));
  return (struct diagnosis){dead >= 0 ? ncclRemoteError : error, dead};
}

static struct diagnosis diagnose(const struct ncclComm *comm, struct text *text) {
  const ncclResult_t launch_error = comm->seat->launch_error;
  const ncclResult_t verdict = board_read(&board_of(comm)->bulletin->verdict);
  // A verdict also ends a launch that waits for a peer's host.
  if (verdict != ncclSuccess && verdict != ncclInProgress &&
      (launch_error == ncclSuccess || launch_error == ncclRemoteError)) {
    return describe_verdict(comm, verdict, text);
  }
  if (launch_error != ncclSuccess) return describe_launch_error(comm, launch_error, text);
  return describe_fault(comm, text);
}

__attribute__((cold, noinline)) static ncclResult_t report(struct ncclComm *comm) {
  char cause[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(cause);
  const struct diagnosis diagnosis = diagnose(comm, &text);
  error_restate(cause);
  if (atomic_exchange(&comm->fault_reported, true)) return diagnosis.result;
  WARN("%s", cause);
  const struct shared_board *board = board_of(comm);
  struct scene *scene = scene_take(board->bulletin, board->on_host, clock_microseconds());
  if (scene) warn_of_recent_calls(scene, comm->rank, diagnosis.culprit);
  free(scene);
  return diagnosis.result;
}

ncclResult_t health_of(struct ncclComm *comm) {
  const bool is_sound =
      comm->seat->launch_error == ncclSuccess && !board_has_failed(board_of(comm));
  return is_sound ? ncclSuccess : report(comm);
}

ncclResult_t health_after_call(struct ncclComm *comm, ncclResult_t result) {
  if (result == ncclRemoteError && board_has_failed(board_of(comm))) return report(comm);
  if (result != ncclSuccess) return result == comm->seat->launch_error ? report(comm) : result;
  const struct crew *crew = comm->seat->crew;
  if (!board_has_failed(&crew->transport.board)) return ncclSuccess;
  if (crew->shape.on_cpu && !comm->seat->was_refused) {
    const struct heap_state *state = (void *)crew->transport.heaps.of_rank[comm->rank];
    if (!state->broken) return ncclSuccess;
  }
  return health_of(comm);
}
