// One rank's part in one call, from the API to its launch.
#ifndef PARTCCL_COLL_TASK_H
#define PARTCCL_COLL_TASK_H

#include "coll/crew.h"

struct task {
  struct ncclComm *owner;
  struct seat *seat;
  const void *send;
  void *recv;
  uint64_t scalar;
  bool scalar_is_address;
  struct schedule schedule;
  struct queue queue;
  uint64_t number;  // among the rank's direct calls, or its captured ones

  int room;    // for blocks, on the partition
  bool taken;  // by the thread that will launch it
  _Atomic ncclResult_t result;
};

static inline uint64_t *task_counter(const struct task *task) {
  return &task->seat->calls_made[task->queue.capture != 0];
}

// Whether two tasks are siblings' parts in the same call.
static inline bool tasks_belong_together(const struct task *a, const struct task *b) {
  return a->seat->crew == b->seat->crew && a->number == b->number &&
         (a->queue.capture != 0) == (b->queue.capture != 0);
}

static inline bool queues_are_one_stream(const struct queue *a, const struct queue *b) {
  return a->device == b->device && a->id == b->id && a->capture == b->capture;
}

// Starts tasks that belong together, with those that siblings on other threads bring for the same
// call. On the CPU they have ended when this returns.
ncclResult_t tasks_submit(struct task **tasks, int count);
// The same, for the tasks of a group, in an order that suits all their streams.
ncclResult_t tasks_submit_group(struct task *tasks, size_t count);

// For tasks_submit: starts exactly these, whose room is known.
ncclResult_t tasks_launch(struct task **tasks, int count);

#endif
