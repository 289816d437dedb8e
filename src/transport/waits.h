// How waits that no kernel notes are shown on the board, for the stall watch. A note lasts for one
// SERVICE_ROUND_MILLISECONDS and is never cleared, so a wait renews it for each peer that it lacks.
// `place` must differ from one wait to the next, and change when a wait advances.
#ifndef PARTCCL_TRANSPORT_WAITS_H
#define PARTCCL_TRANSPORT_WAITS_H

#include "transport/board.h"

// For a thread. `activity` completes "rank 0 waits while", as in "registering a window".
void waits_note_on_host(const struct shared_board *board, int rank, int peer, const char *activity,
                        uint64_t place);
// For a stream, while the peer has not done its half. `call` is the collective, or else the
// message. The function that board_open_channels was given calls this, and the next.
void waits_note_in_copies(const struct shared_board *board, int rank, int peer, bool sends,
                          struct signature call, uint32_t place);
// No kernel records such a replay. `peer` is 0 in a collective.
void waits_note_replay(const struct shared_board *board, int rank, struct signature call, int peer);

#endif
