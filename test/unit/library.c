#include "library.h"

#include <stdlib.h>

#include "coll/fusion.h"

const enum collective all_collectives[COLLECTIVE_KINDS] = {
    COLLECTIVE_ALL_REDUCE, COLLECTIVE_REDUCE,     COLLECTIVE_REDUCE_SCATTER, COLLECTIVE_BROADCAST,
    COLLECTIVE_SCATTER,    COLLECTIVE_ALL_GATHER, COLLECTIVE_GATHER,         COLLECTIVE_ALL_TO_ALL};

static int batches_seen;

static void note_launch(const struct task *task) {
  for (int left = task->length; left > 0; left--, task = task->next_fused) {
    struct grouped_call *call = (struct grouped_call *)task->scalar;
    call->batch = batches_seen;
    call->times_launched++;
  }
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
ncclResult_t __wrap_tasks_submit(struct task **tasks, int count) {
  do {
    fusion_settle_length(tasks, count);
    for (int i = 0; i < count; i++) note_launch(tasks[i]);
    batches_seen++;
  } while (fusion_skip_launched(tasks, count));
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
    tasks[i].scalar = (uintptr_t)&calls[i];
    tasks[i].send = (const void *)calls[i].send;
    tasks[i].recv = (void *)calls[i].recv;
    tasks[i].schedule.plan =
        (struct plan){.bytes = calls[i].bytes,
                      .algorithm = calls[i].bytes > 0 ? ALGORITHM_WORDS : ALGORITHM_STAGED,
                      .word_bank_mask = BRIEF_BANKS - 1};
    tasks[i].queue.id = calls[i].stream;
    tasks[i].number = calls[i].number;
  }
  batches_seen = 0;
  tasks_submit_group(tasks, count);
  free(tasks);
  return batches_seen;
}
