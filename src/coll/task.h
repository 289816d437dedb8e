// One rank's part in one collective, or the messages of its group, from the API to the launch.
#ifndef PARTCCL_COLL_TASK_H
#define PARTCCL_COLL_TASK_H

#include "coll/crew.h"
#include "coll/message.h"

struct task {
  struct ncclComm *owner;
  struct seat *seat;
  const void *send;
  void *recv;
  const void *bias;  // added to the result, or NULL
  uint64_t scalar;
  bool scalar_is_address;
  const struct message *messages;  // NULL in a collective
  int message_count;
  bool by_copies;  // it only moves data, and is to use no kernel for that
  int min_blocks;
  int max_blocks;
  void *launch_event;  // the program's, or NULL
  bool awaits_other_streams;
  struct schedule schedule;
  struct queue queue;
  uint64_t number;  // among the rank's direct collectives, or its captured ones
  struct task *next_fused;

  int length;                // the calls of that list that are launched with it, itself included
  int room;                  // for blocks, on the partition
  bool keeps_to_its_stream;  // it shares no kernel with tasks of other streams
  bool taken;                // by the thread that will launch it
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

// Starts tasks that belong together, or messages of one crew, with what siblings on other threads
// bring to match them. On the CPU they have ended when this returns.
ncclResult_t tasks_submit(struct task **tasks, int count);
// The same, for the collectives of a group, in an order that suits all their streams.
ncclResult_t tasks_submit_group(struct task *tasks, size_t count);

// For tasks_submit: starts exactly these, whose room and length are known.
ncclResult_t tasks_launch(struct task **tasks, int count);

#endif
