#include "comm/calls.h"

#include <stdlib.h>

#include "comm/health.h"
#include "core/error.h"

static ncclResult_t conclude(struct ncclComm *comm, ncclResult_t result) {
  if (result == ncclSuccess) result = health_after_call(comm);
  comm_release(comm);
  return result;
}

ncclResult_t calls_add_task(struct calls *calls, struct ncclComm *comm, struct task *task) {
  if (calls && calls->task_count == calls->task_capacity) {
    const size_t capacity = (2 * calls->task_capacity) + 1;
    struct task *tasks = reallocarray(calls->tasks, capacity, sizeof *tasks);
    if (!tasks) return conclude(comm, FAIL_NO_MEMORY());
    calls->tasks = tasks;
    calls->task_capacity = capacity;
  }
  task->owner = comm;
  task->number = (*task_counter(task))++;
  if (!calls) return conclude(comm, tasks_submit(&task, 1));
  calls->tasks[calls->task_count++] = *task;
  return ncclSuccess;
}

ncclResult_t calls_run(const struct calls *calls, ncclResult_t error) {
  const bool cancelled = error != ncclSuccess;
  if (!cancelled && calls->task_count > 0)
    error = tasks_submit_group(calls->tasks, calls->task_count);
  for (size_t i = 0; i < calls->task_count; i++) {
    if (cancelled) (*task_counter(&calls->tasks[i]))--;
    error = conclude(calls->tasks[i].owner, error);
  }
  free(calls->tasks);
  return error;
}
