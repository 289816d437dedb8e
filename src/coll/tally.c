#include "coll/tally.h"

// As in kernels/lane.h: a pair of words for the size, and one for each word of the message.
enum { PAIR_PAYLOAD = sizeof(uint64_t), PAIR_BYTES = 2 * PAIR_PAYLOAD };

void tally_add(struct tally *tally, const struct message *message, bool goes_through_ring) {
  tally->messages++;
  tally->ring_pairs +=
      goes_through_ring ? 1 + ((message->bytes + PAIR_PAYLOAD - 1) / PAIR_PAYLOAD) : NOTICE_PAIRS;
  if (!goes_through_ring || !message->sends) {
    tally->small_sends = 0;
  } else if (tally->small_sends < UINT32_MAX) {
    tally->small_sends++;
  }
}

// Small sends end without their receives, for as long as the ring has room.
bool tally_can_end(const struct tally *own, const struct tally *other,
                   const struct scratch *scratch) {
  const int32_t lead = (int32_t)(own->messages - other->messages);
  return lead <= 0 || ((uint32_t)lead <= own->small_sends &&
                       (int32_t)(own->ring_pairs - other->ring_pairs) <=
                           (int32_t)(scratch->layout.rings.stride / PAIR_BYTES));
}
