#include "coll/copies_watch.h"

#include "transport/waits.h"

// Streams write whole notices, so one that still has this mark is of the same piece.
static const uint64_t seen = UINT64_C(1) << 63;

#define READ(word) __atomic_load_n(&(word), __ATOMIC_SEQ_CST)
#define WRITE(word, value) __atomic_store_n(&(word), (value), __ATOMIC_SEQ_CST)

// One end of a channel.
struct post {
  const struct shared_board *board;
  struct channel *channel;
  int rank;
  int peer;
  bool sends;
};

static struct post post_of(const struct shared_board *board, int rank, int peer, bool sends) {
  struct channel *channel =
      sends ? board_channel(board, rank, peer) : board_channel(board, peer, rank);
  return (struct post){board, channel, rank, peer, sends};
}

static uint64_t notice_of(struct post post) {
  return READ(post.channel->notices[post.sends]);
}

// Whether the peer has yet to do its half of the piece.
static bool is_pending(struct post post) {
  return (post.sends || READ(post.channel->full.whole) == 0) && notice_of(post) != 0;
}

static bool lacks_room(struct post post) {
  return post.sends && READ(post.channel->room.whole) == 0 && notice_of(post) != 0;
}

static void mark_as_seen(struct post post) {
  uint64_t notice = notice_of(post);
  if (notice == 0 || (notice & seen) != 0) return;
  post.channel->sightings[post.sends]++;
  __atomic_compare_exchange_n(&post.channel->notices[post.sends], &notice, notice | seen, false,
                              __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static bool calls_can_meet(struct signature own, struct signature theirs, bool in_one_channel) {
  if (call_is_message(own) && call_is_message(theirs))
    return !in_one_channel || own.count == theirs.count;
  return own.count == theirs.count && own.kind == theirs.kind;
}

// Two ranks that each await the other's half are in the same call, and in one channel at the same
// message. Unchanged marks show that both did so at one moment.
static void compare_with(struct post post, uint64_t own, struct post other) {
  const uint64_t theirs = notice_of(other);
  if ((theirs & seen) == 0 || !is_pending(post) || !is_pending(other)) return;
  if (notice_of(post) != own || notice_of(other) != theirs || board_has_failed(post.board)) return;
  const struct signature calls[] = {call_of_notice(own & ~seen), call_of_notice(theirs & ~seen)};
  if (!calls_can_meet(calls[0], calls[1], post.channel == other.channel))
    board_mark_mismatch(post.board, post.rank, calls[0], post.peer, calls[1]);
}

// A peer in a kernel's call is for the stall watch to judge.
static void check_agreement(struct post post) {
  const uint64_t own = notice_of(post);
  if ((own & seen) == 0) return;
  compare_with(post, own, post_of(post.board, post.peer, post.rank, !post.sends));
  compare_with(post, own, post_of(post.board, post.peer, post.rank, post.sends));
}

// The presence is read first, as a peer may deliver and then leave.
static void check_presence(struct post post) {
  const bool has_aborted = board_presence(post.board, post.rank) != RANK_PRESENT;
  if (!has_aborted && board_presence(post.board, post.peer) == RANK_PRESENT) return;
  if (!is_pending(post) || board_has_failed(post.board)) return;
  board_mark_loss(post.board, post.rank, has_aborted ? post.rank : post.peer);
}

static void end_waits(struct post post) {
  if (post.sends) {
    WRITE(post.channel->room.halves.is_void, 1);
    WRITE(post.channel->rest.halves.is_void, 1);
  } else {
    WRITE(post.channel->full.halves.is_void, 1);
  }
}

static void for_each_post(const struct shared_board *board, int rank, void (*visit)(struct post)) {
  for (int peer = 0; peer < board->site->rank_count; peer++) {
    visit(post_of(board, rank, peer, true));
    visit(post_of(board, rank, peer, false));
  }
}

// A stream awaits room for all its pieces before it sends or receives any.
static void note_waits(const struct shared_board *board, int rank) {
  bool sends = false;
  for (int peer = 0; peer < board->site->rank_count; peer++)
    sends |= lacks_room(post_of(board, rank, peer, true));
  for (int peer = 0; peer < board->site->rank_count; peer++) {
    const struct post post = post_of(board, rank, peer, sends);
    const uint64_t notice = notice_of(post);
    if ((notice & seen) == 0 || !(sends ? lacks_room(post) : is_pending(post))) continue;
    waits_note_in_copies(board, rank, peer, sends, call_of_notice(notice & ~seen),
                         post.channel->sightings[sends]);
  }
}

// In the order of their capture, as that of their replays is not known.
static void collect_marks(const struct shared_board *board, int rank) {
  uint64_t *marks = BOARD_REPLAY_MARKS(board->on_host, board->site->rank_count, rank);
  const uint32_t oldest = READ(board_channel(board, rank, rank)->captured_calls);
  for (uint32_t i = 0; i < RECENT_CALLS; i++) {
    const uint64_t mark =
        __atomic_exchange_n(&marks[(oldest + i) % RECENT_CALLS], 0, __ATOMIC_SEQ_CST);
    if (mark == 0) continue;
    struct signature call = call_of_notice(mark);
    const int peer = call_is_message(call) ? (int)(call.kind >> NOTICE_RANK_SHIFT) : 0;
    if (call_is_message(call)) call.kind = (uint8_t)call.kind;
    waits_note_replay(board, rank, call, peer);
  }
}

static void watch_rank(const struct shared_board *board, int rank) {
  collect_marks(board, rank);
  for_each_post(board, rank, mark_as_seen);
  for_each_post(board, rank, check_agreement);
  for_each_post(board, rank, check_presence);
  note_waits(board, rank);
}

void watch_channels(void *context) {
  const struct shared_board *board = context;
  const struct site *site = board->site;
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].process == site->process && !board_has_failed(board))
      watch_rank(board, rank);
  }
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].process == site->process && board_has_failed(board))
      for_each_post(board, rank, end_waits);
  }
}
