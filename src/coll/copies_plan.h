// Turns messages into copies and operations on flags. These functions are pure.
#ifndef PARTCCL_COLL_COPIES_PLAN_H
#define PARTCCL_COLL_COPIES_PLAN_H

#include "coll/message.h"
#include "device/device.h"
#include "transport/engines/channel.h"

struct message_end {
  struct message message;
  int rank;
  int lane;  // the stream that works for it
  int turn;  // its number among the call's messages that go the same way
};

// Addresses as the streams know them.
struct inboxes {
  struct channel *channels;
  char *stage;
  size_t part_bytes;
  uint32_t inbox_bytes;
  int rank_count;
  // Ranks of one GPU use these in place of the stage, unless their size is 0.
  char *on_host;
  uint32_t host_inbox_bytes;
  const int *gpu_of_rank;
};

// Each lane must keep the order of what it is given, but for copies that directly follow each
// other. Lanes may share a stream or a hardware queue, as nothing is given ahead of what it waits
// for.
struct copy_sink {
  void *context;
  ncclResult_t (*take_flag)(void *context, int lane, struct flag_operation operation);
  ncclResult_t (*take_copy)(void *context, int lane, struct copy copy);
  // For a copy to or from an inbox in host memory.
  ncclResult_t (*take_host_copy)(void *context, int lane, struct copy copy);
};

void plan_ends(int rank, int lane, const struct message *messages, int count,
               struct message_end *ends);
// Puts each receive right after the send that has its ranks and its turn, if there is one.
void plan_sort_by_message(struct message_end *ends, size_t count);
// Passes the messages through the inboxes, and reorders `ends`.
ncclResult_t plan_passage(const struct inboxes *inboxes, struct message_end *ends, size_t count,
                          const struct copy_sink *sink);

static inline int source_of(const struct message_end *end) {
  return end->message.sends ? end->rank : end->message.peer;
}

static inline int destination_of(const struct message_end *end) {
  return end->message.sends ? end->message.peer : end->rank;
}

#endif
