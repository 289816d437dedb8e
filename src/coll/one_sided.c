#include "coll/one_sided.h"

#include <string.h>

#include "core/error.h"

// One block copies this much in about the time that a copy engine takes to start.
enum { MOST_STORED_BYTES = 64 << 10 };

ncclResult_t one_sided_check(const struct seat *seat) {
  const char *refusal = seat->crew->gin_refusal;
  return refusal ? FAIL(ncclInvalidUsage, "this communicator has no one-sided calls: %s", refusal)
                 : ncclSuccess;
}

static uint64_t *signals_of(const struct crew *crew, int rank) {
  return (uint64_t *)(crew->transport.heaps.of_rank[rank] + crew->scratch.signals);
}

ncclResult_t one_sided_put(struct seat *seat, const struct queue *queue, const struct put *put) {
  uint64_t *counter =
      signals_of(seat->crew, put->peer) + ((seat->rank * PARTCCL_SIGNALS) + put->signal);
  const partcclTransfer_t transfer = {put->to, put->from, put->bytes, counter, put->peer};
  const struct freight freight = {&transfer, 1, .most_stored_bytes = MOST_STORED_BYTES,
                                  .drains = true};
  seat->has_gone_one_sided = true;
  return engines_ship(&seat->engines, queue, &freight);
}

ncclResult_t one_sided_await(struct seat *seat, const struct queue *queue,
                             const struct signal_wait *waits, int count) {
  const struct crew *crew = seat->crew;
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
  seat->has_gone_one_sided = true;
  for (int done = 0; done < count; done += part->count) {
    part->count = count - done < MAX_WAITS_PER_LAUNCH ? count - done : MAX_WAITS_PER_LAUNCH;
    memcpy(part->waits, waits + done, part->count * sizeof *waits);
    launch.used_bytes = (char *)&part->waits[part->count] - (char *)&launch.args;
    TRY(seat->device->backend->launch(queue, &launch));
  }
  return ncclSuccess;
}

partcclPort_t *one_sided_open_port(struct seat *seat) {
  seat->has_gone_one_sided = true;
  engines_expect_unannounced(&seat->engines);
  return seat->engines.port;
}

// Events after the calls would spare waiting for the whole device. But one behind a waiting kernel
// holds up its hardware queue, which may have the very put that the kernel waits for.
ncclResult_t one_sided_drain(struct seat *seat) {
  if (!seat->has_gone_one_sided) return ncclSuccess;
  const struct stream_operations *streams = seat->device->backend->streams;
  if (streams) TRY(streams->synchronize(seat->device));
  engines_drain(&seat->engines);
  return ncclSuccess;
}
