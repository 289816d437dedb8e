// The copies of a collective by engines. Step 0 is the headers', so step s is followed by the
// inputs of round s - 1 and, where there are owners, the results of round s - 1 - lag.
//
// A slot is free by then: its 2 x lag banks last until the reader's shipment of step s - lag, which
// step s has waited for, and which the reader made after using the slot.
#include "coll/plan.h"

// Within a slice, or within the whole buffer if that has owners.
static uint64_t round_start(const struct plan *plan, int round, int owner) {
  const uint64_t slots =
      HAS_OWNERS(*plan) ? ((uint64_t)round * plan->rank_count) + owner : (uint64_t)round;
  return slots * plan->slot_bytes;
}

static uint64_t round_bytes(const struct plan *plan, int round, int owner) {
  if (round < 0 || round_start(plan, round, owner) >= plan->bytes) return 0;
  const uint64_t rest = plan->bytes - round_start(plan, round, owner);
  return rest < plan->slot_bytes ? rest : plan->slot_bytes;
}

int plan_shipment(const struct schedule *schedule, char *const *heaps, char *stage, int rank,
                  const char *send, int step, partcclTransfer_t *transfers) {
  const struct plan *plan = &schedule->plan;
  const struct stage_layout *layout = &schedule->stage_layout;
  if (step < 1 || step > plan_last_shipping_step(plan)) return 0;
  const int round = step - 1;
  const int reduced = round - plan->lag;
  const uint32_t input = STAGE_SLOT(*plan, layout->inbox, round, rank);
  const uint32_t result = STAGE_SLOT(*plan, layout->published, reduced, rank);
  int count = 0;
  // Each rank starts with another peer, so that they do not all crowd one link.
  for (int distance = 1; distance < plan->rank_count; distance++) {
    const int peer = (rank + distance) % plan->rank_count;
    char *peers_stage = stage + ((size_t)layout->spacing * peer);
    const uint64_t bytes = round_bytes(plan, round, peer);
    if (bytes > 0 && IS_SOURCE(*plan, rank) && (HAS_OWNERS(*plan) || IS_TARGET(*plan, peer))) {
      const char *slice = send + plan_slice_start(plan, SEND_SLICED, peer);
      transfers[count++] = (partcclTransfer_t){
          peers_stage + input, slice + round_start(plan, round, peer), bytes, NULL, peer};
    }
    const bool gets_results = HAS_OWNERS(*plan) && IS_TARGET(*plan, peer);
    transfers[count++] =
        (partcclTransfer_t){peers_stage + result, stage + ((size_t)layout->spacing * rank) + result,
                            gets_results ? round_bytes(plan, reduced, rank) : 0,
                            &((struct heap_state *)heaps[peer])->arrivals[rank], peer};
  }
  return count;
}
