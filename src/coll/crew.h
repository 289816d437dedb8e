// A crew is the ranks of one communicator that live in one process. Each has a seat in it.
#ifndef PARTCCL_COLL_CREW_H
#define PARTCCL_COLL_CREW_H

#include "coll/order.h"
#include "coll/plan.h"
#include "coll/receipts.h"
#include "coll/tally.h"
#include "coll/watch/watch.h"
#include "transport/engines/engines.h"
#include "transport/mapped.h"

struct seat_options {
  int algorithm;          // enum algorithm_choice
  bool policy_is_forced;  // by a variable, which a call's config cannot overrule
  int min_blocks;
  int max_blocks;
  int hold_microseconds;
  bool orders_replays;
  bool shares_for_graphs;
};

struct seat {
  struct crew *crew;
  int rank;
  struct device *device;
  struct seat_options options;
  struct order order;
  struct engines engines;
  struct receipts receipts;
  atomic_bool has_opened_port;
  atomic_bool has_unseen_kernels;  // one-sided, of a graph or of the user
  int foreign_sharers;     // ranks of other processes that run on the device at the same time
  uint64_t calls_made[2];  // directly, and captured
  _Atomic ncclResult_t launch_error;
  bool was_refused;  // a call did not start, as it differed from a sibling's

  // What siblings know of it, under the crew's mutex.
  pthread_t driver;
  struct queue last_queue;  // before any call, only the units of the partition current at init
  bool has_called;
  uint64_t launched[2];  // collectives: directly, and captured
  struct task *waiting;
  struct ledger ledgers[2];  // of direct messages, and of those in its latest capture
};

struct crew {
  pthread_mutex_t mutex;
  int members;
  struct seat *seats[MAX_RANKS];  // by rank; NULL for ranks of other processes
  struct courier_address address;
  struct crew *next_forming;
  ncclUniqueId id;
  bool has_several_ranks;
  atomic_uint exchanges_launched;  // tells waiting threads when to look again

  struct shape shape;
  struct scratch scratch;
  const char *gin_refusal;  // why there are no one-sided calls, or NULL
  bool shares_a_gpu;        // among its own ranks
  struct mapped_transport transport;
  struct watch watch;
};

// Takes a seat in the crew that is forming under this id, or in a new one. A NULL id forms its own.
ncclResult_t crew_join(const ncclUniqueId *id, int rank, struct device *device,
                       const struct seat_options *options, struct seat **joined);
// Once all ranks have joined. The id is then free for another communicator.
void crew_stop_forming(struct crew *crew);
// The last rank to leave frees the crew, and all its seats.
void crew_leave(struct seat *seat);

// Peers would wait for a call that cannot start, so the rank counts as revoked, and its later calls
// fail with `result`. They are given this thread's latest error as the cause.
void crew_withdraw(struct seat *seat, ncclResult_t result);

// The communicators of several ranks that this process has a part in.
int crew_count(void);

// Whether no call of the crew is queued or running.
bool crew_is_idle(void *crew);

#endif
