#include "library.h"

#include <stdlib.h>

#include "coll/task.h"

static int batches_seen;

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
ncclResult_t __wrap_tasks_submit(struct task **tasks, int count) {
  for (int i = 0; i < count; i++) {
    struct grouped_call *call = tasks[i]->recv;
    call->batch = batches_seen;
    call->times_launched++;
  }
  batches_seen++;
  return ncclSuccess;
}

int batch_calls(struct grouped_call *calls, int count) {
  static struct crew crews[GROUP_CREWS];
  struct seat seats[GROUP_CREWS][GROUP_RANKS] = {0};
  struct task *tasks = calloc(count, sizeof *tasks);
  if (!tasks) abort();
  for (int i = 0; i < count; i++) {
    struct seat *seat = &seats[calls[i].crew][calls[i].rank];
    seat->crew = &crews[calls[i].crew];
    seat->crew->transport.site.process_count = 1;
    seat->crew->transport.site.rank_count = GROUP_RANKS;
    calls[i].number = (int)seat->calls_made[0]++;
    tasks[i].seat = seat;
    tasks[i].recv = &calls[i];
    tasks[i].queue.id = calls[i].stream;
    tasks[i].number = calls[i].number;
  }
  batches_seen = 0;
  tasks_submit_group(tasks, count);
  free(tasks);
  return batches_seen;
}
