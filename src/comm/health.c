#include "comm/health.h"

#include "core/error.h"

// A mismatch or a stall makes ranks leave, so it is the deeper cause if there are both.
static int find_witness(const struct board *board, int rank_count) {
  int witness = 0;
  for (int rank = 1; rank < rank_count; rank++) {
    if (board_read(&board->ranks[rank].fault) > board_read(&board->ranks[witness].fault)) {
      witness = rank;
    }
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

static ncclResult_t describe_fault(const struct ncclComm *comm, struct text *text) {
  const struct shared_board *board = &comm->seat->crew->transport.board;
  const int witness = find_witness(board->on_host, comm->rank_count);
  const struct board_rank *report = &board->on_host->ranks[witness];
  const int culprit = (int)(board_read(&report->culprit) % MAX_RANKS);
  if (board_read(&report->fault) == FAULT_MISMATCH) {
    text_append(text, "ranks disagree on a call: rank %d made ", witness);
    signature_describe((struct signature){report->counts[0], report->kinds[0]}, text);
    text_append(text, " and rank %d made ", culprit);
    signature_describe((struct signature){report->counts[1], report->kinds[1]}, text);
    return ncclInvalidUsage;
  }
  if (board_read(&report->fault) == FAULT_STALLED_QUEUE) {
    describe_stall(witness, report->engine, culprit, text);
    return witness == comm->rank ? ncclSystemError : ncclRemoteError;
  }
  text_append(text, "a call cannot end, as rank %d %s", culprit,
              health_describe_fate(board_presence(board, culprit)));
  return culprit == comm->rank ? ncclInvalidUsage : ncclRemoteError;
}

ncclResult_t health_of(struct ncclComm *comm) {
  const ncclResult_t launch_error = comm->seat->launch_error;
  if (launch_error != ncclSuccess) return launch_error;
  if (!board_has_failed(&comm->seat->crew->transport.board)) return ncclSuccess;
  char cause[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(cause);
  const ncclResult_t result = describe_fault(comm, &text);
  return atomic_exchange(&comm->fault_reported, true) ? result : FAIL(result, "%s", cause);
}

ncclResult_t health_after_call(struct ncclComm *comm) {
  const struct crew *crew = comm->seat->crew;
  if (!board_has_failed(&crew->transport.board)) return ncclSuccess;
  if (crew->shape.on_cpu && !comm->seat->was_refused) {
    const struct heap_state *state = (void *)crew->transport.heaps.of_rank[comm->rank];
    if (!state->broken) return ncclSuccess;
  }
  return health_of(comm);
}
