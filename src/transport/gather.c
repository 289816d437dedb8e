// Rounds alternate between two banks. A rank starts a round only when all have posted the previous
// one, and so have finished reading the one before, whose bank it takes.
#include "transport/gather.h"

#include <stdio.h>
#include <string.h>

#include "core/error.h"
#include "device/host_memory.h"
#include "transport/waits.h"

enum { EXCUSE_NONE, EXCUSE_BEING_WRITTEN, EXCUSE_READY };

struct mailbox {
  uint64_t rounds;  // posted
  char records[BANKS][GATHER_RECORD_BYTES];
  _Atomic uint64_t declined_topic;
  char reason_to_decline[ERROR_TEXT_BYTES];
  atomic_int excuse_state;
  char excuse[ERROR_TEXT_BYTES];
};

static struct mailbox *mailbox_of(const struct gather *gather, int rank) {
  return (struct mailbox *)gather->mapping.base + rank;
}

static uint64_t rounds_of(const struct gather *gather, int rank) {
  return __atomic_load_n(&mailbox_of(gather, rank)->rounds, __ATOMIC_ACQUIRE);
}

ncclResult_t gather_open(struct gather *gather, const struct shared_board *board,
                         const struct ticket *ticket) {
  gather->board = board;
  if (ticket) return host_memory.import_ticket(NULL, ticket, &gather->mapping);
  return host_memory_allocate(board->site->rank_count * sizeof(struct mailbox),
                              board->site->process_count > 1, &gather->mapping);
}

bool gather_export(const struct gather *gather, struct ticket *ticket) {
  return host_memory.export_ticket(NULL, &gather->mapping, ticket);
}

void gather_close(struct gather *gather) {
  if (gather->mapping.base) host_memory.release(NULL, &gather->mapping);
}

uint64_t gather_next_round(const struct gather *gather, int rank) {
  return rounds_of(gather, rank) + 1;
}

void gather_post(const struct gather *gather, int rank, const void *record, size_t bytes) {
  struct mailbox *mailbox = mailbox_of(gather, rank);
  const uint64_t round = gather_next_round(gather, rank);
  memcpy(mailbox->records[round % BANKS], record, bytes);
  __atomic_store_n(&mailbox->rounds, round, __ATOMIC_RELEASE);
}

enum gather_state gather_poll(const struct gather *gather, int rank, int *absentee) {
  const uint64_t round = rounds_of(gather, rank);
  enum presence worst = RANK_PRESENT;
  bool is_complete = true;
  for (int peer = 0; peer < gather->board->site->rank_count; peer++) {
    // Read first, as a rank may post and then leave.
    const enum presence presence = board_presence(gather->board, peer);
    if (rounds_of(gather, peer) >= round || (!is_complete && !presence_is_worse(presence, worst)))
      continue;
    is_complete = false;
    worst = presence;
    *absentee = peer;
  }
  if (is_complete) return GATHER_COMPLETE;
  return worst == RANK_PRESENT ? GATHER_WAITING : GATHER_DESERTED;
}

void gather_note_wait(const struct gather *gather, int rank, const char *activity) {
  const uint64_t round = rounds_of(gather, rank);
  for (int peer = 0; peer < gather->board->site->rank_count; peer++) {
    if (rounds_of(gather, peer) < round)
      waits_note_on_host(gather->board, rank, peer, activity, round);
  }
}

const void *gather_record(const struct gather *gather, int rank, int peer) {
  return mailbox_of(gather, peer)->records[rounds_of(gather, rank) % BANKS];
}

void gather_leave_excuse(const struct gather *gather, int rank, const char *cause) {
  struct mailbox *mailbox = mailbox_of(gather, rank);
  int state = EXCUSE_NONE;
  if (!atomic_compare_exchange_strong(&mailbox->excuse_state, &state, EXCUSE_BEING_WRITTEN)) return;
  snprintf(mailbox->excuse, sizeof mailbox->excuse, ": %s", cause);
  mailbox->excuse_state = EXCUSE_READY;
}

const char *gather_excuse(const struct gather *gather, int rank) {
  const struct mailbox *mailbox = mailbox_of(gather, rank);
  return mailbox->excuse_state == EXCUSE_READY ? mailbox->excuse : "";
}

void gather_decline(const struct gather *gather, int rank, uint64_t topic) {
  struct mailbox *mailbox = mailbox_of(gather, rank);
  __attribute__((aligned(8))) char reason[ERROR_TEXT_BYTES] = "";
  snprintf(reason, sizeof reason, "%s", error_text_of_thread());
  bulletin_copy(mailbox->reason_to_decline, reason, sizeof reason);
  mailbox->declined_topic = topic;
}

ncclResult_t gather_check_declined(const struct gather *gather, int rank, uint64_t topic,
                                   const char *what) {
  const struct mailbox *mailbox = mailbox_of(gather, rank);
  if (topic == 0 || mailbox->declined_topic != topic) return ncclSuccess;
  __attribute__((aligned(8))) char reason[ERROR_TEXT_BYTES];
  bulletin_copy(reason, mailbox->reason_to_decline, sizeof reason);
  return FAIL(ncclRemoteError, "%s failed on rank %d: %.*s", what, rank, ERROR_TEXT_BYTES, reason);
}
