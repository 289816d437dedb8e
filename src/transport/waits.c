#include "transport/waits.h"

#include <stdio.h>

void waits_note_on_host(const struct shared_board *board, int rank, int peer, const char *activity,
                        uint64_t place) {
  struct host_wait *wait = &board->bulletin->ranks[rank].host_wait;
  __attribute__((aligned(8))) char padded[HOST_ACTIVITY_BYTES] = "";
  snprintf(padded, sizeof padded, "%s", activity);
  bulletin_copy(wait->activity, padded, sizeof padded);
  BULLETIN_WRITE(wait->place, place);
  BULLETIN_WRITE(wait->rounds[peer], board_read(&board->on_host->round));
}

void waits_note_in_copies(const struct shared_board *board, int rank, int peer, bool sends,
                          struct signature call, uint32_t place) {
  const struct wait_note note = {call.count, place, board_read(&board->on_host->round)};
  struct wait_note *notes = BOARD_NOTES(board->on_host, board->site->rank_count, rank, peer);
  BULLETIN_WRITE(board->bulletin->ranks[rank].copies_kind, call.kind);
  BULLETIN_WRITE(board->bulletin->ranks[rank].copies_round, note.round);
  bulletin_copy(&notes[sends ? WAIT_SEND : WAIT_RECV], &note, sizeof note);
}

void waits_note_replay(const struct shared_board *board, int rank, struct signature call,
                       int peer) {
  bulletin_log_call(&board->bulletin->ranks[rank].replays, call, peer, CALL_IS_BY_COPIES);
}
