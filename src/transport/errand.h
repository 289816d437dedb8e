// A request to another process's courier. A peer that is slow or stopped is waited for, until it
// leaves, a rank of this process is aborted, or the communicator fails.
#ifndef PARTCCL_TRANSPORT_ERRAND_H
#define PARTCCL_TRANSPORT_ERRAND_H

#include "core/lookout.h"
#include "transport/board.h"

struct errand {
  const struct site *site;
  int process;
  const struct shared_board *board;  // NULL during init, when `lookout` ends the wait
  struct lookout lookout;
  int64_t deadline;  // in microseconds, or 0
  // For the stall watch, unless NULL: what `waiter`, a rank of this process, is doing.
  const char *activity;
  int waiter;

  int connection;
  int64_t start;
  int error;                // an errno value, or 0
  ncclResult_t called_off;  // by the lookout
};

static inline struct errand errand_to(const struct shared_board *board, int process) {
  return (struct errand){.site = board->site, .process = process, .board = board};
}

// errand_await or errand_drop must follow.
void errand_start(struct errand *errand, const struct parcel *request);
// False if no reply came. A refusal is a reply.
bool errand_await(struct errand *errand, struct parcel *reply);
void errand_drop(struct errand *errand);

// Afterwards: reports any failure to do `what`. A peer that has left is none. `reply` may be NULL.
ncclResult_t errand_result(const struct errand *errand, const struct parcel *reply,
                           const char *what);

bool process_has_left(const struct shared_board *board, int process);

#endif
