// An all-gather of small records among the hosts of a communicator's ranks, in shared memory.
// Nothing here waits, so one thread can take part for many ranks and communicators.
#ifndef PARTCCL_TRANSPORT_GATHER_H
#define PARTCCL_TRANSPORT_GATHER_H

#include "transport/board.h"

enum { GATHER_RECORD_BYTES = 1016 };

struct gather {
  const struct shared_board *board;
  struct mapping mapping;
};

enum gather_state { GATHER_WAITING, GATHER_COMPLETE, GATHER_DESERTED };

// Creates the memory if `ticket` is NULL.
ncclResult_t gather_open(struct gather *gather, const struct shared_board *board,
                         const struct ticket *ticket);
// In the process that created it.
bool gather_export(const struct gather *gather, struct ticket *ticket);
// Accepts one that is all zeros.
void gather_close(struct gather *gather);

// The number of the rank's next round, which is the same on all ranks.
uint64_t gather_next_round(const struct gather *gather, int rank);
// Starts that round. The previous one must not be waiting.
void gather_post(const struct gather *gather, int rank, const void *record, size_t bytes);
// Unless it is complete, *absentee has not posted. If it is deserted, that rank has left, and no
// later round can be complete.
enum gather_state gather_poll(const struct gather *gather, int rank, int *absentee);
// Tells the stall watch whom a waiting rank lacks.
void gather_note_wait(const struct gather *gather, int rank, const char *activity);
// From the end of a complete round until the rank's next post. It is aligned to 8 bytes.
const void *gather_record(const struct gather *gather, int rank, int peer);

// Why a rank is about to leave. Its first excuse counts.
void gather_leave_excuse(const struct gather *gather, int rank, const char *cause);
// To end a sentence with: empty, or a colon and the cause.
const char *gather_excuse(const struct gather *gather, int rank);

// Tells the others, with this thread's latest error, that the rank will miss a meeting held
// elsewhere. It needs no resources, so it works when no socket can be had.
void gather_decline(const struct gather *gather, int rank, uint64_t topic);
// Fails, for the call named `what`, if that is the latest topic which the rank has declined.
ncclResult_t gather_check_declined(const struct gather *gather, int rank, uint64_t topic,
                                   const char *what);

#endif
