#include "comm/postings.h"

#include <inttypes.h>
#include <stdlib.h>

#include "coll/copies.h"
#include "core/error.h"
#include "core/sort.h"

static int by_communicator(const void *first, const void *second) {
  const struct posting *a = first;
  const struct posting *b = second;
  if (a->comm->hash != b->comm->hash) return a->comm->hash < b->comm->hash ? -1 : 1;
  const uintptr_t crews[] = {(uintptr_t)a->comm->seat->crew, (uintptr_t)b->comm->seat->crew};
  if (crews[0] != crews[1]) return crews[0] < crews[1] ? -1 : 1;
  if (a->comm->rank != b->comm->rank) return a->comm->rank - b->comm->rank;
  return (a->index > b->index) - (a->index < b->index);
}

static const struct posting *end_of_rank(const struct posting *first, const struct posting *end) {
  const struct posting *next = first;
  while (next < end && next->comm == first->comm) next++;
  return next;
}

static const struct posting *next_own(const struct posting *from, const struct posting *end,
                                      bool sends) {
  while (from < end && (from->message.peer != from->comm->rank || from->message.sends != sends))
    from++;
  return from;
}

static ncclResult_t check_rank(const struct posting *first, const struct posting *end) {
  for (const struct posting *posting = first; posting < end; posting++) {
    if (posting->queue.capture == first->queue.capture) continue;
    return FAIL(ncclInvalidUsage,
                "the streams of a rank's Send and Recv calls in a group must all be captured into "
                "one graph, or none of them");
  }
  const struct posting *send = next_own(first, end, true);
  const struct posting *receive = next_own(first, end, false);
  for (; send < end && receive < end;
       send = next_own(send + 1, end, true), receive = next_own(receive + 1, end, false)) {
    if (send->message.bytes == receive->message.bytes) continue;
    return FAIL(ncclInvalidUsage,
                "rank %d made Send(%" PRIu64 " bytes) to itself, and Recv(%" PRIu64 " bytes)",
                first->comm->rank, send->message.bytes, receive->message.bytes);
  }
  if (send == end && receive == end) return ncclSuccess;
  return FAIL(ncclInvalidUsage, "rank %d's %s itself has no %s in the same group",
              first->comm->rank, send < end ? "Send to" : "Recv from",
              send < end ? "Recv" : "Send");
}

ncclResult_t postings_sort_and_check(struct posting *postings, size_t count) {
  if (count == 0) return ncclSuccess;
  sort_if_needed(postings, count, sizeof *postings, by_communicator);
  const struct posting *end = postings + count;
  for (const struct posting *first = postings; first < end; first = end_of_rank(first, end))
    TRY(check_rank(first, end_of_rank(first, end)));
  return ncclSuccess;
}

static void describe(const struct posting *first, const struct posting *end,
                     struct message *messages, struct task *task) {
  struct seat *seat = first->comm->seat;
  *task = (struct task){.owner = first->comm,
                        .seat = seat,
                        .messages = messages,
                        .message_count = (int)(end - first),
                        .by_copies = copies_are_chosen(seat, true, NULL),
                        .max_blocks = seat->options.max_blocks,
                        .queue = first->queue};
  uint64_t bytes = 0;
  for (const struct posting *posting = first; posting < end; posting++) {
    *messages++ = posting->message;
    bytes += posting->message.bytes;
    task->awaits_other_streams |= !queues_are_one_stream(&posting->queue, &first->queue);
  }
  plan_exchange(&seat->crew->shape, &seat->crew->scratch, bytes, &task->schedule);
}

// A rank's messages run in the stream of its first. That waits for the others, and they for it.
static ncclResult_t link_streams(const struct posting *postings, const struct posting *end,
                                 bool inwards) {
  const struct posting *first = postings;
  for (const struct posting *posting = postings + 1; posting < end; posting++) {
    if (posting->comm != first->comm) first = posting;
    if (posting == first || queues_are_one_stream(&posting->queue, &posting[-1].queue)) continue;
    const struct order *order = &first->comm->seat->order;
    TRY(inwards ? order_link(order, &posting->queue, &first->queue)
                : order_link(order, &first->queue, &posting->queue));
  }
  return ncclSuccess;
}

void postings_withdraw(const struct posting *postings, size_t count, ncclResult_t shortage) {
  for (size_t i = 0; i < count; i++) crew_withdraw(postings[i].comm->seat, shortage);
}

static ncclResult_t start_in(const struct posting *postings, const struct posting *end,
                             struct task *tasks, int count, struct message *messages) {
  struct task *batch[MAX_RANKS];
  const struct posting *first = postings;
  for (int i = 0; i < count; i++, first = end_of_rank(first, end)) {
    batch[i] = &tasks[i];
    describe(first, end_of_rank(first, end), messages + (first - postings), batch[i]);
  }
  TRY(link_streams(postings, end, true));
  TRY(tasks_submit(batch, count));
  return link_streams(postings, end, false);
}

static ncclResult_t start_for_crew(const struct posting *postings, const struct posting *end) {
  enum { FEW = 32 };
  const size_t count = end - postings;
  size_t ranks = 1;
  for (size_t i = 1; i < count; i++) ranks += postings[i].comm != postings[i - 1].comm;
  if (ranks == 1 && count <= FEW) {
    struct task task;
    struct message messages[FEW];
    return start_in(postings, end, &task, 1, messages);
  }
  struct task *tasks = calloc(ranks, sizeof *tasks);
  struct message *messages = calloc(count, sizeof *messages);
  const ncclResult_t result =
      tasks && messages ? start_in(postings, end, tasks, (int)ranks, messages) : FAIL_NO_MEMORY();
  if (!tasks || !messages) postings_withdraw(postings, count, result);
  free(messages);
  free(tasks);
  return result;
}

ncclResult_t postings_start(const struct posting *postings, size_t count) {
  ncclResult_t first_error = ncclSuccess;
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && postings[end].comm->seat->crew == postings[first].comm->seat->crew) end++;
    keep_first_error(&first_error, start_for_crew(postings + first, postings + end));
  }
  return first_error;
}
