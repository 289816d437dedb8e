// The board: host memory on which all ranks, and their kernels, learn of departures and faults.
#ifndef PARTCCL_TRANSPORT_BOARD_H
#define PARTCCL_TRANSPORT_BOARD_H

#include <stdatomic.h>

#include "transport/bulletin.h"
#include "transport/engines/channel.h"
#include "transport/patrol.h"
#include "transport/site.h"

struct shared_board;

// It is called in each round, and once more as the board closes.
typedef void board_inspector(const struct shared_board *board, void *context, bool is_closing);

struct shared_board {
  const struct site *site;
  struct bulletin *bulletin;
  struct board *on_host;
  struct board *on_device;
  struct mapping mapping;
  // Closing any descriptor of this file would drop the process's lock on it.
  struct ticket ticket;
  struct duty watch;
  board_inspector *_Atomic inspect;
  void *inspection;  // its context
  atomic_bool everyone_has_signed;
  // They have addresses from the start, but no memory until they are used.
  struct channel *channels;
  struct channel *_Atomic channels_on_device;
  // One for each channel, and pinned with them. A rank's own serves copies within its stream.
  char *inboxes;
  uint32_t inbox_bytes;  // 0 if the communicator has no use for them
  void (*_Atomic watch_channels)(void *board);
  pthread_mutex_t opening;  // the channels
};

// Creates the board if `ticket` is NULL. Else takes the ticket over, even on failure.
ncclResult_t board_open(struct shared_board *board, const struct site *site,
                        const struct ticket *ticket);
// Sets `on_device`.
ncclResult_t board_pin(struct shared_board *board);
// Call once every process has opened the board. From then on, deaths are noticed.
void board_start_watching(struct shared_board *board);
// Lets streams reach the channels and inboxes, and has `watch` called with the board in each round.
// Only the first call that succeeds does anything.
ncclResult_t board_open_channels(struct shared_board *board, void (*watch)(void *board));
// Accepts one that is all zeros.
void board_close(struct shared_board *board);

// Where the struct board lies in its file, behind the bulletin; and where its notes end.
size_t board_offset(int rank_count);
size_t board_end(int rank_count);
// Whether a process other than the caller's has lost its lock on the board's file.
bool board_signer_is_gone(int descriptor, int process);
// Marks the ranks of dead processes now, as each round does.
void board_look_for_deaths(const struct shared_board *board);

static inline bool presence_is_member(enum presence presence) {
  return presence == RANK_PRESENT || presence == RANK_REVOKED;
}

// Ranks leave when they see a death, so the worse of two fates is the likelier cause.
static inline bool presence_is_worse(enum presence presence, enum presence than) {
  return than != RANK_DIED && (presence == RANK_DIED || presence > than);
}

// The first departure of a rank counts, but for RANK_REVOKED.
void board_mark_departure(const struct shared_board *board, int rank, enum presence how);
void board_mark_mismatch(const struct shared_board *board, int rank, struct signature own,
                         int culprit, struct signature theirs);

// `rank` waits for `culprit`, which has left.
void board_mark_loss(const struct shared_board *board, int rank, int culprit);
// `peer` is -1 if the engine was past all its transfers.
void board_mark_stall(const struct shared_board *board, int rank, int engine, int peer);
// Fails all ranks with this result and cause, unless they have failed already. True if it did.
bool board_mark_verdict(const struct shared_board *board, ncclResult_t result,
                        const struct rank_set *culprits, const char *cause);
// Makes streams pass their gates, so that kernels do the waiting.
void board_prop_gates(const struct shared_board *board, bool open);

static inline struct channel *board_channel(const struct shared_board *board, int source,
                                            int destination) {
  return channel_between(board->channels, board->site->rank_count, source, destination);
}

static inline uint32_t board_read(const uint32_t *word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

static inline bool board_has_failed(const struct shared_board *board) {
  return board_read(&board->on_host->failed) != 0;
}

static inline enum presence board_presence(const struct shared_board *board, int rank) {
  return board_read(&board->on_host->ranks[rank].presence);
}

#endif
