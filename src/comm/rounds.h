// Work that all ranks of a communicator do together on their hosts, in rounds. Each round ends with
// one verdict for all. One thread can take part for many ranks and communicators.
#ifndef PARTCCL_COMM_ROUNDS_H
#define PARTCCL_COMM_ROUNDS_H

#include "comm/comm.h"
#include "core/error.h"

enum { ACTIVITY_BYTES = 32, ROUND_NEWS_WORDS = 8 };

struct round_record {
  uint64_t news[ROUND_NEWS_WORDS];  // the work's own
  ncclResult_t result;
  char activity[ACTIVITY_BYTES];
  char cause[ERROR_TEXT_BYTES];
};

struct joint_work {
  const struct joint_steps *steps;
  struct ncclComm *comm;
  int round;                   // from 0
  bool has_failed_everywhere;  // and not for a reason that only this rank may have seen
  struct round_record record;

  struct joint_work *next;
  bool must_queue;  // behind earlier work of the same rank
  bool has_posted;
};

struct joint_steps {
  char activity[ACTIVITY_BYTES];  // such as "registering a window"
  int rounds;
  // May be NULL. Refuses, without waiting for the others, what each of them would refuse too.
  ncclResult_t (*admit)(const struct joint_work *work);
  // The rank's part before a round. `number` is the same on all ranks, and never recurs.
  ncclResult_t (*prepare)(struct joint_work *work, uint64_t number);
  // May be NULL. After the last round, or the first failure.
  void (*conclude)(struct joint_work *work, ncclResult_t verdict);
};

// Appends `bytes` of zeros that start with a joint_work. It takes over the caller's use of the
// communicator, even if it gives NULL for lack of memory, which it reports and tells the peers.
struct joint_work *rounds_append(struct joint_work **list, struct ncclComm *comm,
                                 const struct joint_steps *steps, size_t bytes);
// Makes the work fail on all ranks, with this thread's latest error, unless `result` is success.
void rounds_note_result(struct joint_work *work, ncclResult_t result);
// Runs and frees the list. If `error` is one, all of its work fails on all ranks.
ncclResult_t rounds_run(struct joint_work *list, ncclResult_t error);

// In a conclusion after success: what a peer gave as its news in the last round.
const void *rounds_news_of(const struct joint_work *work, int peer);

#endif
