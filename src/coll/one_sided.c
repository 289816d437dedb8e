#include "coll/one_sided.h"

#include <string.h>
#include <unistd.h>

#include "core/error.h"

enum { POLL_MICROSECONDS = 100 };

ncclResult_t one_sided_check(struct seat *seat) {
  struct crew *crew = seat->crew;
  if (crew->gin_refusal) {
    return FAIL(ncclInvalidUsage, "this communicator has no one-sided calls: %s",
                crew->gin_refusal);
  }
  if (seat->engines.port) return ncclSuccess;
  TRY(mapped_require_heaps(&crew->transport));
  return engines_publish(&seat->engines, crew->transport.heaps.of_rank, crew->scratch.port,
                         crew->scratch.signals);
}

static uint64_t *signals_of(const struct crew *crew, int rank) {
  return (uint64_t *)(crew->transport.heaps.of_rank[rank] + crew->scratch.signals);
}

static struct receipt issue_receipt(struct seat *seat, const struct queue *queue) {
  if (queue->capture == 0)
    return receipts_issue(&seat->receipts, &seat->crew->transport.board, seat->rank, queue->id);
  seat->has_unseen_kernels = true;
  return (struct receipt){0};
}

static void log_call(const struct seat *seat, const struct queue *queue, uint32_t kind, int peer,
                     int signal, uint64_t count) {
  bulletin_log_call(&seat->crew->transport.board.bulletin->ranks[seat->rank].log,
                    (struct signature){count, kind + (signal * SIGNAL_IN_KIND)}, peer,
                    queue->capture != 0 ? CALL_IS_CAPTURED : 0);
}

ncclResult_t one_sided_put(struct seat *seat, const struct queue *queue, const struct put *put) {
  uint64_t *counter =
      signals_of(seat->crew, put->peer) + ((seat->rank * PARTCCL_SIGNALS) + put->signal);
  const partcclTransfer_t transfer = {put->to, put->from, put->bytes, counter, put->peer};
  // Once the user's kernels can signal through the proxy, all signals must, as its adds are not
  // atomic.
  const bool in_stream = seat->crew->shape.engines == ENGINES_IN_STREAM && !seat->has_opened_port;
  const struct receipt receipt = issue_receipt(seat, queue);
  log_call(seat, queue, SIGNATURE_PUT, put->peer, put->signal, put->bytes);
  TRY(engines_put(&seat->engines, queue, transfer, in_stream, receipt));
  receipts_confirm(&seat->receipts, &seat->crew->transport.board, seat->rank, receipt);
  return ncclSuccess;
}

ncclResult_t one_sided_await(struct seat *seat, const struct queue *queue,
                             const struct signal_wait *waits, int count) {
  const struct crew *crew = seat->crew;
  for (int i = 0; i < count; i++)
    log_call(seat, queue, SIGNATURE_WAIT, waits[i].peer, waits[i].signal, waits[i].count);
  struct kernel_launch launch;
  struct signal_waits *part = &launch.args.signals;
  launch.kernel = KERNEL_AWAIT_SIGNALS;
  launch.blocks = launch.calls = 1;
  launch.may_start_early = false;
  launch.args.head = (struct launch_head){.plan.rank_count = crew->shape.rank_count};
  part->call =
      (struct rank_call){.heap = crew->transport.heaps.of_rank[seat->rank], .rank = seat->rank};
  part->received = signals_of(crew, seat->rank);
  part->taken = part->received + ((size_t)crew->shape.rank_count * PARTCCL_SIGNALS);
  for (int done = 0; done < count; done += part->count) {
    part->count = count - done < MAX_WAITS_PER_LAUNCH ? count - done : MAX_WAITS_PER_LAUNCH;
    memcpy(part->waits, waits + done, part->count * sizeof *waits);
    launch.used_bytes = offsetof(struct launch_args, signals.waits) + (part->count * sizeof *waits);
    part->receipt = issue_receipt(seat, queue);
    TRY(seat->device->backend->launch(queue, &launch));
    receipts_confirm(&seat->receipts, &crew->transport.board, seat->rank, part->receipt);
  }
  return ncclSuccess;
}

partcclPort_t *one_sided_open_port(struct seat *seat) {
  seat->has_unseen_kernels = true;
  seat->has_opened_port = true;
  engines_expect_unannounced(&seat->engines);
  return seat->engines.port;
}

ncclResult_t one_sided_shut_out(const struct seat *seat) {
  const struct crew *crew = seat->crew;
  if (crew->gin_refusal || !seat->engines.port) return ncclSuccess;
  return engines_shut_out_puts(&seat->engines, crew->transport.heaps.of_rank, crew->scratch.port);
}

ncclResult_t one_sided_drain(struct seat *seat) {
  const struct shared_board *board = &seat->crew->transport.board;
  const struct stream_operations *streams = seat->device->backend->streams;
  while (!receipts_are_in(&seat->receipts, board, seat->rank)) {
    // A device that has faulted signs nothing more, and says so here.
    const ncclResult_t device_state = order_poll(&seat->order);
    if (device_state != ncclInProgress) TRY(device_state);
    usleep(POLL_MICROSECONDS);
  }
  // Before the rank has left, a sibling's kernel may be waiting for it.
  const bool has_left = board_presence(board, seat->rank) != RANK_PRESENT;
  if (streams && (seat->receipts.ran_out || (seat->has_unseen_kernels && has_left)))
    TRY(streams->synchronize(seat->device));
  engines_drain(&seat->engines);
  return ncclSuccess;
}
