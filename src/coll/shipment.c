// The copies of an all-reduce by engines. Step 0 is the headers', so step s is followed by the
// inputs of round s - 1 and the results of round s - 1 - lag.
//
// A slot is free by then: its 2 x lag banks last until the reader's shipment of step s - lag, which
// step s has waited for, and which the reader made after using the slot.
#include "coll/plan.h"

static uint64_t slice_start(const struct plan *plan, int round, int owner) {
  return (((uint64_t)round * plan->rank_count) + owner) * plan->slot_bytes;
}

static uint64_t slice_bytes(const struct plan *plan, int round, int owner) {
  if (round < 0 || slice_start(plan, round, owner) >= plan->bytes) return 0;
  const uint64_t rest = plan->bytes - slice_start(plan, round, owner);
  return rest < plan->slot_bytes ? rest : plan->slot_bytes;
}

int plan_shipment(const struct schedule *schedule, char *const *heaps, int rank, const char *send,
                  int step, partcclTransfer_t *transfers) {
  const struct plan *plan = &schedule->plan;
  if (step < 1 || step > plan_last_shipping_step(plan)) return 0;
  const int round = step - 1;
  const int reduced = round - plan->lag;
  const uint32_t input = ENGINE_SLOT(*plan, schedule->layout.scattered_chunks, round, rank);
  const uint32_t result = ENGINE_SLOT(*plan, schedule->layout.published_chunks, reduced, rank);
  int count = 0;
  // Each rank starts with another peer, so that they do not all crowd one link.
  for (int distance = 1; distance < plan->rank_count; distance++) {
    const int peer = (rank + distance) % plan->rank_count;
    const uint64_t bytes = slice_bytes(plan, round, peer);
    if (bytes > 0) {
      transfers[count++] = (partcclTransfer_t){
          heaps[peer] + input, send + slice_start(plan, round, peer), bytes, NULL, peer};
    }
    transfers[count++] = (partcclTransfer_t){
        heaps[peer] + result, heaps[rank] + result, slice_bytes(plan, reduced, rank),
        &((struct heap_state *)heaps[peer])->arrivals[rank], peer};
  }
  return count;
}
