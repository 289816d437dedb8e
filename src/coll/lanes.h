// Sorts messages into launches and lanes. These are pure functions.
#ifndef PARTCCL_COLL_LANES_H
#define PARTCCL_COLL_LANES_H

#include "coll/message.h"

// A message of one of a launch's ranks. A send to the rank itself is one with its receive.
struct routed_message {
  struct lane_message message;
  uint32_t turn;     // how many come before it in its lane
  uint8_t distance;  // from its sender to its receiver
  uint8_t rank;
  uint8_t peer;
  uint8_t kind;  // enum lane_kind
};

// There must be one.
static inline const struct message *lanes_next_own_receive(const struct message *from, int rank) {
  while (from->sends || from->peer != rank) from++;
  return from;
}

// Returns how many it has written. Those to other ranks have no view yet.
int lanes_route(const struct message *messages, int count, int rank, int rank_count,
                struct routed_message *routed);

// Messages that do not fit into one launch go in waves. All ranks order them alike and cut only
// between turns or distances, so no wave needs a peer's later one that needs its own later one.
void lanes_order(struct routed_message *routed, int count);
// Of the first wave; 0 if even that does not fit.
int lanes_wave_size(const struct routed_message *routed, int count);

// Reorders the wave, and shares about `room` blocks among its lanes. The exchange's
// most_ring_bytes must be set. Returns how many blocks would have work.
uint64_t lanes_fill(struct routed_message *wave, int count, int room, struct exchange *exchange);

#endif
