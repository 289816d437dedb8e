// A round moves one piece of each message of one turn. Both ends of a piece compute the same round
// for it, and each of a round's phases waits only for earlier ones, so matched calls finish.
//
// A sender's waits also compare the calls: `room` is at least its piece's tag, and `rest` at least
// the tag's complement. Ends that differ both stall, which the watch finds.
#include "coll/copies_plan.h"

#include <stdlib.h>

#include "coll/plan.h"
#include "core/error.h"

// A tag has the collective and the type in its top byte, and one of these below.
enum { MOST_PIECE_BYTES = 8 << 20, TAG_OF_INNER_PIECE = MOST_PIECE_BYTES + 1, TAG_OF_FIRST_ROOT };

_Static_assert(MAX_CALL_BYTES >> NOTICE_COUNT_BITS == 0 && ncclNumTypes <= 16,
               "notices and tags hold any call");

struct piece {
  const struct copy_sink *sink;
  const struct message_end *end;
  struct channel *channel;
  char *inbox;
  uint64_t offset;
  uint32_t bytes;
  bool is_last;
  bool is_on_host;
};

static ncclResult_t operate(const struct piece *piece, struct flag_operation operation) {
  return piece->sink->take_flag(piece->sink->context, piece->end->lane, operation);
}

static ncclResult_t set(const struct piece *piece, union channel_flag *flag, uint32_t value) {
  return operate(piece, (struct flag_operation){&flag->whole, value, FLAG_WRITE_LOWER_HALF});
}

static ncclResult_t await(const struct piece *piece, union channel_flag *flag, uint32_t value) {
  return operate(piece, (struct flag_operation){&flag->whole, value, FLAG_AWAIT});
}

static ncclResult_t set_notice(const struct piece *piece, uint64_t value) {
  uint64_t *notice = &piece->channel->notices[piece->end->message.sends];
  return operate(piece, (struct flag_operation){notice, value, FLAG_WRITE});
}

static bool is_witness(const struct message_end *end) {
  return end->collective.count != 0 && end->message.bytes == 0;
}

static struct signature call_of(const struct message_end *end) {
  if (end->collective.count != 0) return end->collective;
  return signature_of_message(end->message.bytes, end->message.sends);
}

// Ends of data agree on the root anyway, as it is one of them.
static uint32_t tag_of(const struct piece *piece) {
  const uint32_t kind = piece->end->collective.kind;
  const uint32_t sort = (kind & 0xf) | (kind >> 4 & 0xf0);
  uint32_t detail = piece->is_last ? piece->bytes : TAG_OF_INNER_PIECE;
  if (is_witness(piece->end)) detail = TAG_OF_FIRST_ROOT + (kind >> NOTICE_RANK_SHIFT);
  return (sort << 24) + detail + 1;
}

static ncclResult_t announce(const struct piece *piece) {
  TRY(set_notice(piece, notice_of_call(call_of(piece->end))));
  if (piece->end->message.sends) return ncclSuccess;
  TRY(set(piece, &piece->channel->rest, ~tag_of(piece)));
  return set(piece, &piece->channel->room, tag_of(piece));
}

// A message's peer takes the place of the root.
static ncclResult_t leave_mark(const struct piece *piece) {
  const struct message_end *end = piece->end;
  if (!end->mark || piece->offset != 0) return ncclSuccess;
  struct signature call = call_of(end);
  if (call_is_message(call)) call.kind |= (uint32_t)end->message.peer << NOTICE_RANK_SHIFT;
  return operate(piece, (struct flag_operation){end->mark, notice_of_call(call), FLAG_WRITE});
}

static ncclResult_t await_room(const struct piece *piece) {
  TRY(await(piece, &piece->channel->room, tag_of(piece)));
  TRY(await(piece, &piece->channel->rest, ~tag_of(piece)));
  TRY(set_notice(piece, 0));
  return set(piece, &piece->channel->room, 0);
}

static ncclResult_t copy(const struct piece *piece) {
  if (piece->bytes == 0) return ncclSuccess;
  char *own = piece->end->message.buffer + piece->offset;
  const struct copy work = piece->end->message.sends
                               ? (struct copy){piece->inbox, own, piece->bytes}
                               : (struct copy){own, piece->inbox, piece->bytes};
  const struct copy_sink *sink = piece->sink;
  return (piece->is_on_host ? sink->take_host_copy : sink->take_copy)(sink->context,
                                                                      piece->end->lane, work);
}

static ncclResult_t hand_over(const struct piece *piece) {
  return set(piece, &piece->channel->full, 1);
}

static ncclResult_t await_piece(const struct piece *piece) {
  TRY(await(piece, &piece->channel->full, 1));
  // First, or the watch could find a receiver with nothing in the inbox and its sender gone.
  TRY(set_notice(piece, 0));
  return set(piece, &piece->channel->full, 0);
}

enum role { SENDS = 1, RECEIVES = 2, SENDS_WITNESS = 4, RECEIVES_WITNESS = 8, ANY_ROLE = 15 };

// Witnesses pass while their ranks would only wait for the root, which has far more to do.
static const struct phase {
  ncclResult_t (*work)(const struct piece *piece);
  enum role roles;
} phases[] = {
    {announce, ANY_ROLE},       {leave_mark, ANY_ROLE},
    {await_room, SENDS},        {copy, SENDS},
    {hand_over, SENDS},         {await_room, SENDS_WITNESS},
    {hand_over, SENDS_WITNESS}, {await_piece, RECEIVES_WITNESS},
    {await_piece, RECEIVES},    {copy, RECEIVES},
};

static enum role role_of(const struct message_end *end) {
  if (is_witness(end)) return end->message.sends ? SENDS_WITNESS : RECEIVES_WITNESS;
  return end->message.sends ? SENDS : RECEIVES;
}

static bool passes_host(const struct inboxes *inboxes, const struct message_end *end) {
  return inboxes->host_inbox_bytes > 0 &&
         inboxes->gpu_of_rank[end->rank] == inboxes->gpu_of_rank[end->message.peer];
}

static uint32_t piece_bytes(const struct inboxes *inboxes, const struct message_end *end) {
  if (passes_host(inboxes, end)) return inboxes->host_inbox_bytes;
  return inboxes->inbox_bytes < MOST_PIECE_BYTES ? inboxes->inbox_bytes : MOST_PIECE_BYTES;
}

static uint64_t rounds_of(const struct inboxes *inboxes, const struct message_end *end) {
  return end->message.bytes == 0 ? 1 : ((end->message.bytes - 1) / piece_bytes(inboxes, end)) + 1;
}

static char *inbox_of(const struct inboxes *inboxes, const struct message_end *end) {
  if (passes_host(inboxes, end)) {
    return host_inbox_between(inboxes->on_host, inboxes->host_inbox_bytes, inboxes->rank_count,
                              source_of(end), destination_of(end));
  }
  return inboxes->stage + (destination_of(end) * inboxes->part_bytes) +
         ((size_t)source_of(end) * inboxes->inbox_bytes);
}

static struct piece piece_of(const struct inboxes *inboxes, const struct message_end *end,
                             uint64_t round, const struct copy_sink *sink) {
  const uint32_t most = piece_bytes(inboxes, end);
  const uint64_t offset = round * most;
  const uint64_t rest = end->message.bytes - offset;
  const bool is_last = rest <= most;
  return (struct piece){
      sink,
      end,
      channel_between(inboxes->channels, inboxes->rank_count, source_of(end), destination_of(end)),
      inbox_of(inboxes, end),
      offset,
      is_last ? (uint32_t)rest : most,
      is_last,
      passes_host(inboxes, end)};
}

static ncclResult_t plan_round(const struct inboxes *inboxes, const struct message_end *ends,
                               size_t count, uint64_t round, const struct copy_sink *sink) {
  for (const struct phase *phase = phases; phase < phases + (sizeof phases / sizeof *phases);
       phase++) {
    for (const struct message_end *end = ends; end < ends + count; end++) {
      if ((phase->roles & role_of(end)) == 0) continue;
      if (round >= rounds_of(inboxes, end)) continue;
      const struct piece piece = piece_of(inboxes, end, round, sink);
      TRY(phase->work(&piece));
    }
  }
  return ncclSuccess;
}

// If any two ranks disagree on a call, so do two neighbours. These then wait for each other.
int plan_messages(const struct plan *plan, int rank, const void *send, void *recv,
                  struct message *messages) {
  int count = 0;
  for (int peer = 0; peer < plan->rank_count; peer++) {
    const int first = count;
    if (IS_SOURCE(*plan, rank) && IS_TARGET(*plan, peer)) {
      char *slice = (char *)send + plan_slice_start(plan, SEND_SLICED, peer);
      messages[count++] = (struct message){slice, plan->bytes, peer, true};
    }
    if (IS_SOURCE(*plan, peer) && IS_TARGET(*plan, rank)) {
      char *slice = (char *)recv + plan_slice_start(plan, RECV_SLICED, peer);
      messages[count++] = (struct message){slice, plan->bytes, peer, false};
    }
    if (count == first && abs(peer - rank) == 1)
      messages[count++] = (struct message){NULL, 0, peer, peer > rank};
  }
  return count;
}

void plan_ends(int rank, int lane, struct signature collective, const struct message *messages,
               int count, struct message_end *ends) {
  int turns[2][MAX_RANKS] = {0};
  for (int i = 0; i < count; i++) {
    const struct message message = messages[i];
    ends[i] = (struct message_end){message, collective, NULL,
                                   rank,    lane,       turns[message.sends][message.peer]++};
  }
}

static int by_message(const void *first, const void *second) {
  const struct message_end *a = first;
  const struct message_end *b = second;
  if (a->turn != b->turn) return a->turn - b->turn;
  if (destination_of(a) != destination_of(b)) return destination_of(a) - destination_of(b);
  if (source_of(a) != source_of(b)) return source_of(a) - source_of(b);
  return b->message.sends - a->message.sends;
}

// A lane's operations are neighbours, so that they make one batch.
static int by_turn_and_lane(const void *first, const void *second) {
  const struct message_end *a = first;
  const struct message_end *b = second;
  return a->turn == b->turn && a->lane != b->lane ? a->lane - b->lane : by_message(a, b);
}

void plan_sort_by_message(struct message_end *ends, size_t count) {
  qsort(ends, count, sizeof *ends, by_message);
}

ncclResult_t plan_passage(const struct inboxes *inboxes, struct message_end *ends, size_t count,
                          const struct copy_sink *sink) {
  qsort(ends, count, sizeof *ends, by_turn_and_lane);
  for (size_t first = 0, next = 0; first < count; first = next) {
    uint64_t most_rounds = 0;
    for (; next < count && ends[next].turn == ends[first].turn; next++) {
      const uint64_t rounds = rounds_of(inboxes, &ends[next]);
      if (rounds > most_rounds) most_rounds = rounds;
    }
    for (uint64_t round = 0; round < most_rounds; round++) {
      TRY(plan_round(inboxes, ends + first, next - first, round, sink));
    }
  }
  return ncclSuccess;
}
