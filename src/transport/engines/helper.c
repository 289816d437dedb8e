// The thread that serves the queues which kernels cannot ring. A kernel cannot wake it, so it polls
// while a send may come, ever less often, and otherwise sleeps.
#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/thread.h"
#include "transport/engines/parts.h"

enum { ALERT_MICROSECONDS = 500, LONGEST_NAP_MICROSECONDS = 1000, IDLE_TIME_PER_NAP = 16 };

static bool expects_sends(const struct engines *engines) {
  for (int i = 0; i < engines->queue_count; i++) {
    const struct engine_queue *queue = &engines->queues[i];
    if (PARTCCL_LOAD(uint64_t, &queue->status->sends) < queue->announced_sends) return true;
  }
  return engines->has_unannounced_sends;
}

static bool serve(const struct engines *engines, struct engine_queue *queue) {
  const uint64_t wanted = PARTCCL_LOAD(uint64_t, &queue->status->doorbell);
  if (wanted == queue->rung) return false;
  if (queue->ringer == RUN_BY_HELPER) {
    packets_run(engines, queue, wanted);
  } else {
    packets_drop_late(engines, queue, queue->rung, wanted);
    PARTCCL_STORE(uint64_t, queue->memory.doorbell, wanted);
  }
  queue->rung = wanted;
  return true;
}

static void *run(void *argument) {
  struct engines *engines = argument;
  int64_t last_news = 0;
  while (!engines->helper_stops) {
    // Before the doorbells, as a send is counted after it has rung.
    const bool expecting = expects_sends(engines);
    bool news = sem_trywait(&engines->alarm) == 0;
    for (int i = 0; i < engines->queue_count; i++) news |= serve(engines, &engines->queues[i]);
    if (!news && !expecting) news = sem_wait(&engines->alarm) == 0;
    if (news) last_news = clock_microseconds();
    const int64_t idle = clock_microseconds() - last_news;
    const int64_t nap = idle / IDLE_TIME_PER_NAP;
    if (idle >= ALERT_MICROSECONDS) {
      usleep(nap < LONGEST_NAP_MICROSECONDS ? nap : LONGEST_NAP_MICROSECONDS);
    } else if (!news) {
      sched_yield();
    }
  }
  return NULL;
}

ncclResult_t helper_start(struct engines *engines) {
  sem_init(&engines->alarm, 0, 0);
  TRY(thread_start_near(&engines->helper, "engines", engines->numa_node, run, engines));
  engines->has_helper = true;
  return ncclSuccess;
}

void helper_announce(struct engines *engines, struct engine_queue *queue) {
  if (queue->ringer == RUNG_BY_KERNEL) return;
  queue->announced_sends++;
  sem_post(&engines->alarm);
}

void engines_expect_unannounced(struct engines *engines) {
  if (!atomic_exchange(&engines->has_unannounced_sends, true) && engines->has_helper)
    sem_post(&engines->alarm);
}

void helper_stop(struct engines *engines) {
  if (!engines->has_helper) return;
  engines->helper_stops = true;
  sem_post(&engines->alarm);
  pthread_join(engines->helper, NULL);
  sem_destroy(&engines->alarm);
}
