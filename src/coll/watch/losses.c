#include "coll/watch/losses.h"

#include "coll/watch/trail.h"

// A dead rank that had graphs may have done more than it issued.
bool losses_outran(const struct bulletin *bulletin, int rank, int dead) {
  const struct bulletin_rank *own = &bulletin->ranks[rank];
  const struct bulletin_rank *theirs = &bulletin->ranks[dead];
  const uint64_t captured = BULLETIN_READ(theirs->log.captured);
  if ((captured & CAPTURED_COLLECTIVES) == 0 &&
      BULLETIN_READ(own->log.collectives) > BULLETIN_READ(theirs->log.collectives)) {
    return true;
  }
  const uint32_t unsent =
      BULLETIN_READ(own->messages[dead][false]) - BULLETIN_READ(theirs->messages[rank][true]);
  return (captured & CAPTURED_MESSAGES) == 0 && (int32_t)unsent > 0;
}

bool losses_needs_company(const struct issue_log *log, int dead, uint64_t most_ring_bytes) {
  if (log->captured & CAPTURED_MESSAGES) return false;
  bool has_direct_calls = false;
  for (uint64_t age = 1; age <= log->count && age <= RECENT_CALLS; age++) {
    const struct issued_call *call = &log->calls[(log->count - age) % RECENT_CALLS];
    // The watch on the channels looks after those.
    if (call->manner & CALL_IS_BY_COPIES) return false;
    if ((call->manner & CALL_IS_CAPTURED) || call_is_one_sided(&call->record)) continue;
    if (call_is_collective(call)) return true;
    if ((int)(call->record.kind / PEER_IN_KIND) == dead && call->record.count > most_ring_bytes)
      return true;
    if ((call->manner & CALL_JOINS_PREVIOUS) == 0) return false;
    has_direct_calls = true;
  }
  return !has_direct_calls && (log->captured & CAPTURED_COLLECTIVES);
}
