#include "coll/copies_watch.h"

#include "coll/types.h"
#include "core/log.h"
#include "transport/board.h"

enum { SUSPICIOUS_SECONDS = 30 };

// Streams write whole notices, so one that still has this mark is of the same message.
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

static uint64_t bytes_in(uint64_t notice) {
  return (notice & ~seen) - 1;
}

static void mark_as_seen(struct post post) {
  uint64_t notice = notice_of(post);
  int32_t *idle_rounds = &post.channel->idle_rounds[post.sends];
  *idle_rounds = (notice & seen) != 0 && *idle_rounds < INT32_MAX ? *idle_rounds + 1 : 0;
  if (notice == 0) return;
  __atomic_compare_exchange_n(&post.channel->notices[post.sends], &notice, notice | seen, false,
                              __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// While the sender stays in one message and there is room, the receiver is in the same one.
static void check_sizes(struct post post) {
  const uint64_t own = notice_of(post);
  if (!post.sends || (own & seen) == 0 || READ(post.channel->room.whole) == 0) return;
  const uint64_t theirs = READ(post.channel->notices[false]);
  if (notice_of(post) != own || bytes_in(own) == bytes_in(theirs)) return;
  board_mark_mismatch(post.board, post.rank, signature_of_message(bytes_in(own), true), post.peer,
                      signature_of_message(bytes_in(theirs), false));
}

// The presence is read first, as a peer may deliver and then leave.
static void check_presence(struct post post) {
  const bool has_aborted = board_presence(post.board, post.rank) != RANK_PRESENT;
  if (!has_aborted && board_presence(post.board, post.peer) == RANK_PRESENT) return;
  if (!post.sends && READ(post.channel->full.whole) != 0) return;
  if (notice_of(post) == 0 || board_has_failed(post.board)) return;
  board_mark_loss(post.board, post.rank, has_aborted ? post.rank : post.peer);
}

static bool is_in_a_message(const struct shared_board *board, int rank) {
  for (int peer = 0; peer < board->site->rank_count; peer++) {
    if (notice_of(post_of(board, rank, peer, false)) != 0) return true;
    if (notice_of(post_of(board, rank, peer, true)) != 0) return true;
  }
  return false;
}

// Which wait holds a stream is not known, so a cycle can only be suspected.
static bool seems_to_be_in_a_cycle(struct post post) {
  return post.channel->idle_rounds[post.sends] ==
             SUSPICIOUS_SECONDS * 1000 / SERVICE_ROUND_MILLISECONDS &&
         READ(post.channel->notices[!post.sends]) == 0 && is_in_a_message(post.board, post.peer);
}

static void inspect(struct post post) {
  mark_as_seen(post);
  check_sizes(post);
  check_presence(post);
  if (!seems_to_be_in_a_cycle(post)) return;
  WARN(
      "rank %d has waited for %d s to %s rank %d, which waits in other messages. With copy engines "
      "a group's messages advance together, so ranks that group them differently can wait for each "
      "other for ever",
      post.rank, SUSPICIOUS_SECONDS, post.sends ? "send to" : "receive from", post.peer);
}

static void end_waits(struct post post) {
  if (post.sends) {
    WRITE(post.channel->room.halves.is_void, 1);
    WRITE(post.channel->rest.halves.is_void, 1);
  } else {
    WRITE(post.channel->full.halves.is_void, 1);
  }
}

static void for_each_post(const struct shared_board *board, void (*visit)(struct post)) {
  const struct site *site = board->site;
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].process != site->process) continue;
    for (int peer = 0; peer < site->rank_count; peer++) {
      visit(post_of(board, rank, peer, true));
      visit(post_of(board, rank, peer, false));
    }
  }
}

void watch_channels(void *context) {
  const struct shared_board *board = context;
  if (!board_has_failed(board)) for_each_post(board, inspect);
  if (board_has_failed(board)) for_each_post(board, end_waits);
}
