#include "coll/lanes.h"

#include <stdlib.h>
#include <string.h>

#include "core/sort.h"

// What a block has in flight at once. Both ends take part in a large message.
enum { RING_BYTES_PER_BLOCK = 4 << 10, BULK_BYTES_PER_BLOCK = 32 << 10 };

int lanes_route(const struct message *messages, int count, int rank, int rank_count,
                struct routed_message *routed) {
  uint32_t turns[MAX_RANKS][2];
  memset(turns, 0, rank_count * sizeof *turns);
  const struct message *own_receive = messages;
  int written = 0;
  for (const struct message *message = messages; message < messages + count; message++) {
    const int peer = message->peer;
    if (peer == rank && !message->sends) continue;
    const int distance = message->sends ? peer - rank : rank - peer;
    struct routed_message *next = &routed[written++];
    *next = (struct routed_message){.message = {message->buffer, NULL, message->bytes},
                                    .turn = turns[peer][message->sends]++,
                                    .distance = distance < 0 ? distance + rank_count : distance,
                                    .rank = rank,
                                    .peer = peer,
                                    .kind = message->sends ? LANE_SENDS : LANE_RECEIVES};
    if (peer != rank) continue;
    own_receive = lanes_next_own_receive(own_receive, rank);
    next->kind = LANE_COPIES;
    next->message.view = own_receive++->buffer;
  }
  return written;
}

static uint64_t class_of(const struct routed_message *routed) {
  return ((uint64_t)routed->turn << 8) | routed->distance;
}

// Sends come first, as they need not wait to start.
static uint64_t lane_of(const struct routed_message *routed) {
  return ((routed->kind != LANE_SENDS) << 24) | (routed->kind << 16) | (routed->distance << 8) |
         routed->rank;
}

static int compare(uint64_t a, uint64_t b) {
  return (a > b) - (a < b);
}

static int by_class(const void *a, const void *b) {
  return compare(class_of(a), class_of(b));
}

static int by_lane(const void *a, const void *b) {
  return lane_of(a) != lane_of(b) ? compare(lane_of(a), lane_of(b)) : by_class(a, b);
}

void lanes_order(struct routed_message *routed, int count) {
  if (count > MAX_MESSAGES_PER_LAUNCH) qsort(routed, count, sizeof *routed, by_class);
}

int lanes_wave_size(const struct routed_message *routed, int count) {
  if (count <= MAX_MESSAGES_PER_LAUNCH) return count;
  int size = MAX_MESSAGES_PER_LAUNCH;
  while (size > 0 && class_of(&routed[size - 1]) == class_of(&routed[size])) size--;
  return size;
}

// Beyond the one that every lane has.
static uint64_t further_blocks(const struct routed_message *routed, uint32_t most_ring_bytes) {
  const uint64_t bytes = routed->message.bytes;
  if (bytes == 0) return 0;
  const bool in_ring = bytes <= most_ring_bytes && routed->kind != LANE_COPIES;
  return (bytes - 1) / (in_ring ? RING_BYTES_PER_BLOCK : BULK_BYTES_PER_BLOCK);
}

uint64_t lanes_fill(struct routed_message *wave, int count, int room, struct exchange *exchange) {
  sort_if_needed(wave, count, sizeof *wave, by_lane);
  uint64_t wishes[MAX_MESSAGES_PER_LAUNCH];
  uint64_t all_wishes = 0;
  int lanes = 0;
  for (int i = 0; i < count; i++) {
    if (i == 0 || lane_of(&wave[i]) != lane_of(&wave[i - 1])) {
      wishes[lanes] = 0;
      exchange->entries[lanes++].lane = (struct lane){
          .rank = wave[i].rank, .peer = wave[i].peer, .kind = wave[i].kind, .first_message = i};
    }
    exchange->entries[lanes - 1].lane.message_count++;
    exchange->entries[i].message = wave[i].message;
    const uint64_t wish = further_blocks(&wave[i], exchange->most_ring_bytes);
    wishes[lanes - 1] += wish;
    all_wishes += wish;
  }
  exchange->lane_count = lanes;
  const uint64_t spare = room > lanes ? room - lanes : 0;
  int end = 0;
  for (int i = 0; i < lanes; i++) {
    const uint64_t further = all_wishes > spare ? wishes[i] * spare / all_wishes : wishes[i];
    end += further < MAX_LANE_BLOCKS ? (int)further + 1 : MAX_LANE_BLOCKS;
    exchange->entries[i].lane.end_block = end;
  }
  return lanes + all_wishes;
}
