// Moves messages with the runtime's copies and with waits in the stream, on no compute units.
#ifndef PARTCCL_COLL_COPIES_H
#define PARTCCL_COLL_COPIES_H

#include "coll/crew.h"
#include "coll/message.h"

// So many need no allocation: an AlltoAll of 8 ranks that are launched together.
enum { USUAL_MESSAGE_ENDS = 128 };

// One rank's messages, none of them to itself. None may depend on another's data.
struct copy_job {
  struct seat *seat;
  const struct queue *queue;
  struct signature collective;  // that they stand for, or all zeros
  const struct message *messages;
  int count;
};

// Whether a call goes by copies. `wish` is that of the call's own config, or NULL.
static inline bool copies_are_chosen(const struct seat *seat, bool only_moves, const bool *wish) {
  const struct seat_options *options = &seat->options;
  return only_moves &&
         (wish && !options->policy_is_forced ? *wish : options->algorithm == ALGO_ENGINES);
}

bool copies_need_stage(const struct crew *crew);

// One copy within the seat's GPU, in the queue of its call. It must not be empty.
ncclResult_t copies_queue_local(const struct seat *seat, const struct queue *queue,
                                struct copy copy);

// For different ranks of one crew, whose stage is there if it is needed. On the CPU the jobs have
// ended when this returns. A mismatch or a lost peer goes to the board, and is not the result.
ncclResult_t copies_queue(const struct copy_job *jobs, int job_count);

#endif
