// Counts a rank's messages, and tells from the counts whether they can end.
#ifndef PARTCCL_COLL_TALLY_H
#define PARTCCL_COLL_TALLY_H

#include "coll/message.h"
#include "coll/plan.h"

// Of one end of the messages that go one way between two ranks. The counts wrap around.
struct tally {
  uint32_t messages;
  uint32_t ring_pairs;
  uint32_t small_sends;  // how many of the latest messages are
};

struct ledger {
  uint64_t capture;                     // whose messages it counts, or 0
  struct tally launched[MAX_RANKS][2];  // by peer, and by whether this rank sends
  struct tally posted[MAX_RANKS][2];    // those, and the ones about to be
};

void tally_add(struct tally *tally, const struct message *message, bool goes_through_ring);
// Whether one end's messages need no more of the other end than it has.
bool tally_can_end(const struct tally *own, const struct tally *other,
                   const struct scratch *scratch);

#endif
