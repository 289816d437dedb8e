// Turns messages into copies and operations on flags. These functions are pure.
#ifndef PARTCCL_COLL_COPIES_PLAN_H
#define PARTCCL_COLL_COPIES_PLAN_H

#include "coll/message.h"
#include "device/device.h"
#include "transport/engines/channel.h"

struct message_end {
  struct message message;
  // The collective that it is part of, or all zeros. There a message of no bytes is a witness: it
  // goes between neighbours that have no other, and only compares their calls.
  struct signature collective;
  uint64_t *mark;  // where the stream shows that it has come to this call, or NULL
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

// A rank's part in a collective that only moves data. Gives the number of messages, at most two for
// each rank, those to itself included.
int plan_messages(const struct plan *plan, int rank, const void *send, void *recv,
                  struct message *messages);
void plan_ends(int rank, int lane, struct signature collective, const struct message *messages,
               int count, struct message_end *ends);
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
