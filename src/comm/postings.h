// Turns the Send and Recv calls of a group into one task for each rank.
#ifndef PARTCCL_COMM_POSTINGS_H
#define PARTCCL_COMM_POSTINGS_H

#include "coll/task.h"
#include "comm/comm.h"

struct posting {
  struct ncclComm *comm;
  struct queue queue;
  struct message message;
  size_t index;  // in its group
};

// Every process takes the communicators in the same order, so none waits for a peer that is held up
// in another.
ncclResult_t postings_sort_and_check(struct posting *postings, size_t count);
// Once they are sorted.
ncclResult_t postings_start(const struct posting *postings, size_t count);
// Tells the peers that these will never start.
void postings_withdraw(const struct posting *postings, size_t count, ncclResult_t shortage);

#endif
