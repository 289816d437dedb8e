#include "comm/calls.h"

#include <stdlib.h>

#include "comm/health.h"
#include "core/error.h"

static ncclResult_t conclude(struct ncclComm *comm, ncclResult_t result) {
  result = health_after_call(comm, result);
  comm_release(comm);
  return result;
}

static ncclResult_t withdraw(struct ncclComm *comm, ncclResult_t shortage) {
  crew_withdraw(comm->seat, shortage);
  return conclude(comm, shortage);
}

ncclResult_t calls_admit(struct calls *calls) {
  if (calls->operations == MAX_GROUP_OPERATIONS) {
    return FAIL(ncclInvalidUsage, "a group holds at most %d operations", MAX_GROUP_OPERATIONS);
  }
  calls->operations++;
  return ncclSuccess;
}

// Returns NULL, and leaves the array as it is, if there is no memory.
static void *with_room_for_one(void *array, size_t count, size_t *capacity, size_t element_bytes) {
  enum { FIRST_CAPACITY = 4 };
  if (count < *capacity) return array;
  const size_t larger = count == 0 ? FIRST_CAPACITY : 2 * count;
  array = reallocarray(array, larger, element_bytes);
  if (array) *capacity = larger;
  return array;
}

ncclResult_t calls_add_task(struct calls *calls, struct ncclComm *comm, struct task *task) {
  if (calls) {
    const ncclResult_t admission = calls_admit(calls);
    if (admission != ncclSuccess) return conclude(comm, admission);
    struct task *tasks =
        with_room_for_one(calls->tasks, calls->task_count, &calls->task_capacity, sizeof *tasks);
    if (!tasks) return withdraw(comm, FAIL_NO_MEMORY());
    calls->tasks = tasks;
  }
  task->owner = comm;
  task->number = (*task_counter(task))++;
  if (!calls) return conclude(comm, tasks_submit(&task, 1));
  calls->tasks[calls->task_count++] = *task;
  return ncclSuccess;
}

ncclResult_t calls_add_posting(struct calls *calls, struct posting *posting) {
  if (!calls) {
    ncclResult_t result = postings_sort_and_check(posting, 1);
    if (result == ncclSuccess) result = postings_start(posting, 1);
    return conclude(posting->comm, result);
  }
  const ncclResult_t admission = calls_admit(calls);
  if (admission != ncclSuccess) return conclude(posting->comm, admission);
  struct posting *postings = with_room_for_one(calls->postings, calls->posting_count,
                                               &calls->posting_capacity, sizeof *postings);
  if (!postings) return withdraw(posting->comm, FAIL_NO_MEMORY());
  calls->postings = postings;
  posting->index = calls->posting_count;
  postings[calls->posting_count++] = *posting;
  return ncclSuccess;
}

static void withdraw_tasks(const struct calls *calls, ncclResult_t shortage) {
  for (size_t i = 0; i < calls->task_count; i++) crew_withdraw(calls->tasks[i].seat, shortage);
}

// A launch that fails withdraws its own ranks. If none has, the failure came before them all.
static ncclResult_t start_tasks(const struct calls *calls) {
  if (calls->task_count == 0) return ncclSuccess;
  const ncclResult_t result = tasks_submit_group(calls->tasks, calls->task_count);
  if (result != ncclSystemError) return result;
  for (size_t i = 0; i < calls->task_count; i++) {
    if (calls->tasks[i].seat->launch_error != ncclSuccess) return result;
  }
  withdraw_tasks(calls, result);
  return result;
}

static ncclResult_t start(const struct calls *calls) {
  ncclResult_t result = start_tasks(calls);
  // One communicator's failure does not keep another's peers waiting.
  keep_first_error(&result, postings_start(calls->postings, calls->posting_count));
  return result;
}

static ncclResult_t let_go(const struct calls *calls, bool started, ncclResult_t result) {
  // After a bad argument the program can make the calls again. A shortage is no fault of its own.
  if (!started && result == ncclSystemError) {
    withdraw_tasks(calls, result);
    postings_withdraw(calls->postings, calls->posting_count, result);
  }
  for (size_t i = 0; i < calls->task_count; i++) {
    if (!started) (*task_counter(&calls->tasks[i]))--;
    result = conclude(calls->tasks[i].owner, result);
  }
  for (size_t i = 0; i < calls->posting_count; i++)
    result = conclude(calls->postings[i].comm, result);
  free(calls->tasks);
  free(calls->postings);
  return result;
}

ncclResult_t calls_check_not_aborted(const struct ncclComm *comm) {
  if (board_presence(&comm->seat->crew->transport.board, comm->rank) != RANK_ABORTED)
    return ncclSuccess;
  return FAIL(ncclInvalidUsage, "the communicator was aborted while its calls' group was open");
}

ncclResult_t calls_run(const struct calls *calls, ncclResult_t error) {
  for (size_t i = 0; i < calls->task_count && error == ncclSuccess; i++)
    error = calls_check_not_aborted(calls->tasks[i].owner);
  for (size_t i = 0; i < calls->posting_count && error == ncclSuccess; i++)
    error = calls_check_not_aborted(calls->postings[i].comm);
  if (error == ncclSuccess) error = postings_sort_and_check(calls->postings, calls->posting_count);
  return error == ncclSuccess ? let_go(calls, true, start(calls)) : let_go(calls, false, error);
}

// The ranks of a communicator run side by side, so only its first in the group counts.
static bool speaks_for_crew(const struct calls *calls, const struct seat *seat) {
  for (size_t i = 0; i < calls->task_count; i++) {
    if (calls->tasks[i].seat->crew == seat->crew) return calls->tasks[i].seat == seat;
  }
  for (size_t i = 0; i < calls->posting_count; i++) {
    const struct seat *first = calls->postings[i].comm->seat;
    if (first->crew == seat->crew) return first == seat;
  }
  return false;
}

float calls_simulate(struct calls *calls) {
  float microseconds = 0;
  for (const struct task *task = calls->tasks; task < calls->tasks + calls->task_count; task++) {
    if (speaks_for_crew(calls, task->seat))
      microseconds += plan_estimate(&task->seat->crew->shape, &task->schedule);
  }
  for (size_t i = 0; i < calls->posting_count; i++) {
    const struct seat *seat = calls->postings[i].comm->seat;
    struct schedule schedule;
    plan_exchange(&seat->crew->shape, &seat->crew->scratch, calls->postings[i].message.bytes,
                  &schedule);
    if (speaks_for_crew(calls, seat)) microseconds += plan_estimate(&seat->crew->shape, &schedule);
  }
  let_go(calls, false, ncclInProgress);
  *calls = (struct calls){0};
  return microseconds;
}
