// The board: host memory on which all ranks, and their kernels, learn of departures and faults.
#ifndef PARTCCL_TRANSPORT_BOARD_H
#define PARTCCL_TRANSPORT_BOARD_H

#include <stdatomic.h>

#include "transport/engines/channel.h"
#include "transport/service.h"
#include "transport/site.h"

struct shared_board {
  const struct site *site;
  struct board *on_host;
  struct board *on_device;
  struct mapping mapping;
  // Closing any descriptor of this file would drop the process's lock on it.
  struct ticket ticket;
  struct service watch;
  atomic_bool everyone_has_signed;
  // They have addresses from the start, but no memory until they are used.
  struct channel *channels;
  struct channel *_Atomic channels_on_device;
  // One for each channel, and pinned with them. A rank's own serves copies within its stream.
  char *inboxes;
  uint32_t inbox_bytes;  // 0 if the communicator has no use for them
  struct service channel_watch;
  pthread_mutex_t opening;  // the channels
};

// Creates the board if `ticket` is NULL. Else takes the ticket over, even on failure.
ncclResult_t board_open(struct shared_board *board, const struct site *site,
                        const struct ticket *ticket);
// Sets `on_device`.
ncclResult_t board_pin(struct shared_board *board);
// Call once every process has opened the board. From then on, deaths are noticed.
void board_start_watching(struct shared_board *board);
// Lets streams reach the channels and inboxes, and has `watch` called with the board now and then.
// Only the first call that succeeds does anything.
ncclResult_t board_open_channels(struct shared_board *board, void (*watch)(void *board));
// Accepts one that is all zeros.
void board_close(struct shared_board *board);

static inline bool presence_is_member(enum presence presence) {
  return presence == RANK_PRESENT || presence == RANK_REVOKED;
}

// The first departure of a rank counts, but for RANK_REVOKED.
void board_mark_departure(const struct shared_board *board, int rank, enum presence how);
void board_mark_mismatch(const struct shared_board *board, int rank, struct signature own,
                         int culprit, struct signature theirs);

// `rank` waits for `culprit`, which has left.
void board_mark_loss(const struct shared_board *board, int rank, int culprit);
// `peer` is -1 if the engine was past all its transfers.
void board_mark_stall(const struct shared_board *board, int rank, int engine, int peer);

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
