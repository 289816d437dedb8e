#include "comm/rounds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/health.h"
#include "core/log.h"

enum { SHORTEST_SLEEP_MICROSECONDS = 10, LONGEST_SLEEP_MICROSECONDS = 1000 };

_Static_assert(sizeof(struct round_record) <= GATHER_RECORD_BYTES, "one round carries a record");

struct joint_work *rounds_append(struct joint_work **list, struct ncclComm *comm,
                                 const struct joint_steps *steps, size_t bytes) {
  bool must_queue = false;
  for (; *list; list = &(*list)->next) must_queue |= (*list)->comm == comm;
  struct joint_work *work = calloc(1, bytes);
  if (!work) {
    crew_withdraw(comm->seat, FAIL_NO_MEMORY());
    comm_release(comm);
    return NULL;
  }
  *work = (struct joint_work){steps, comm, .must_queue = must_queue};
  memcpy(work->record.activity, steps->activity, ACTIVITY_BYTES);
  *list = work;
  return work;
}

void rounds_note_result(struct joint_work *work, ncclResult_t result) {
  struct round_record *record = &work->record;
  if (result == ncclSuccess || record->result != ncclSuccess) return;
  record->result = result;
  snprintf(record->cause, sizeof record->cause, "%s", error_text_of_thread());
}

static const struct gather *gather_of(const struct joint_work *work) {
  return &work->comm->seat->crew->transport.gather;
}

static const struct round_record *record_of(const struct joint_work *work, int peer) {
  return gather_record(gather_of(work), work->comm->rank, peer);
}

const void *rounds_news_of(const struct joint_work *work, int peer) {
  return record_of(work, peer)->news;
}

// These ends are for good, so a rank that has given up on a round never posts another.
static ncclResult_t check_own_rank(const struct joint_work *work) {
  if (board_presence(gather_of(work)->board, work->comm->rank) != RANK_PRESENT) {
    return FAIL(ncclInvalidUsage, "%s failed, as this rank has been aborted or revoked",
                work->steps->activity);
  }
  return health_of(work->comm);
}

static ncclResult_t post(struct joint_work *work) {
  const int rank = work->comm->rank;
  TRY(check_own_rank(work));
  if (work->round == 0 && work->steps->admit) TRY(work->steps->admit(work));
  if (work->record.result == ncclSuccess) {
    rounds_note_result(work, work->steps->prepare(work, gather_next_round(gather_of(work), rank)));
  }
  gather_post(gather_of(work), rank, &work->record, sizeof work->record);
  work->has_posted = true;
  return ncclSuccess;
}

static ncclResult_t read_verdict(const struct joint_work *work) {
  const char *activity = record_of(work, 0)->activity;
  for (int rank = 0; rank < work->comm->rank_count; rank++) {
    const struct round_record *record = record_of(work, rank);
    if (strcmp(record->activity, activity) != 0) {
      return FAIL(ncclInvalidUsage, "ranks disagree on a call: rank 0 is %s, and rank %d is %s",
                  activity, rank, record->activity);
    }
    if (record->result != ncclSuccess) {
      return FAIL(record->result, "%s failed on rank %d: %s", activity, rank, record->cause);
    }
  }
  return ncclSuccess;
}

static ncclResult_t advance(struct joint_work *work) {
  if (work->must_queue) return ncclInProgress;
  log_set_device(work->comm->ordinal);
  for (; work->round < work->steps->rounds; work->round++) {
    if (!work->has_posted) TRY(post(work));
    int deserter = 0;
    const enum gather_state state = gather_poll(gather_of(work), work->comm->rank, &deserter);
    if (state == GATHER_DESERTED) {
      return FAIL(ncclRemoteError, "%s cannot end, as rank %d %s%s", work->steps->activity,
                  deserter, health_describe_fate(board_presence(gather_of(work)->board, deserter)),
                  gather_excuse(gather_of(work), deserter));
    }
    if (state == GATHER_WAITING) {
      TRY(check_own_rank(work));
      gather_note_wait(gather_of(work), work->comm->rank, work->steps->activity);
      return ncclInProgress;
    }
    const ncclResult_t verdict = read_verdict(work);
    work->has_failed_everywhere = verdict != ncclSuccess;
    TRY(verdict);
    work->has_posted = false;
  }
  return ncclSuccess;
}

static void conclude(struct joint_work *work, ncclResult_t verdict) {
  if (work->steps->conclude) work->steps->conclude(work, verdict);
  struct joint_work *follower = work->next;
  while (follower && follower->comm != work->comm) follower = follower->next;
  if (follower) follower->must_queue = false;
  comm_release(work->comm);
  free(work);
}

ncclResult_t rounds_run(struct joint_work *list, ncclResult_t error) {
  for (struct joint_work *work = list; work; work = work->next) rounds_note_result(work, error);
  int sleep = 0;
  while (list) {
    if (sleep > 0) usleep(sleep);
    if (sleep < LONGEST_SLEEP_MICROSECONDS) sleep += SHORTEST_SLEEP_MICROSECONDS;
    for (struct joint_work **link = &list; *link;) {
      struct joint_work *work = *link;
      const ncclResult_t result = advance(work);
      if (result == ncclInProgress) {
        link = &work->next;
        continue;
      }
      *link = work->next;
      conclude(work, result);
      keep_first_error(&error, result);
      sleep = 0;
    }
  }
  return error;
}
