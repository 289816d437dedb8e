// A stream's wait cannot look at the board, so a thread does that for the ranks of its process.
#ifndef PARTCCL_COLL_COPIES_WATCH_H
#define PARTCCL_COLL_COPIES_WATCH_H

// One round of the patrol, for a struct shared_board. It makes a wait that cannot end the
// communicator's failure, reports the others, and ends all waits after any failure.
void watch_channels(void *context);

#endif
