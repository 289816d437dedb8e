// The launches that start a call for some of a crew's ranks. Those on one partition share one,
// unless they must keep to their streams.
// Streams share hardware queues, so each phase is queued for all launches before the next begins:
// anything that waits for one kernel could otherwise hold up its peer.
#ifndef PARTCCL_COLL_LAUNCH_H
#define PARTCCL_COLL_LAUNCH_H

#include "coll/task.h"

// It runs in the stream of its first task.
struct launch {
  struct task **tasks;
  int count;
  bool follows_kernel;  // nothing else stands between its next kernel and the stream's last
  struct kernel_launch kernel;
};

struct launches {
  struct crew *crew;
  const struct backend *backend;
  struct task **tasks;  // of all launches
  int task_count;
  struct launch *begin;
  struct launch *end;
};

#define FOR_EACH_LAUNCH(launch, all) \
  for (struct launch * (launch) = (all)->begin; (launch) < (all)->end; (launch)++)

static inline const struct queue *queue_of(const struct launch *launch) {
  return &launch->tasks[0]->queue;
}

bool queues_can_share_launch(const struct queue *a, const struct queue *b);
ncclResult_t launch_kernel(struct launch *launch, struct kernel_launch *kernel);

// The kinds of work, each of which comes between the waits and events that order it.
ncclResult_t queue_collective(const struct launches *all);
ncclResult_t queue_exchange(const struct launches *all);
// With a launch for each task.
ncclResult_t queue_by_copies(const struct launches *all);
// For a communicator of one rank.
ncclResult_t queue_alone(struct launch *launch);
// Those of a task's messages that go to its own rank.
ncclResult_t queue_own_copies(const struct task *task);
ncclResult_t queue_bias(struct launch *launch, const struct task *task);

#endif
