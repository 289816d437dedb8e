#include "transport/patrol.h"

#include "core/error.h"
#include "core/fork.h"

// The first guards the thread's start and end. The list changes under both.
static pthread_mutex_t service_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t round_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct service service;
static struct duty *duties;

IN_FORKED_CHILD(forget_duties) {
  pthread_mutex_init(&service_mutex, NULL);
  pthread_mutex_init(&round_mutex, NULL);
  duties = NULL;
}

static void do_round(void *context) {
  (void)context;
  pthread_mutex_lock(&round_mutex);
  for (const struct duty *duty = duties; duty; duty = duty->next) duty->work(duty->context);
  pthread_mutex_unlock(&round_mutex);
}

ncclResult_t patrol_take_on(struct duty *duty, void (*work)(void *context), void *context) {
  pthread_mutex_lock(&service_mutex);
  const ncclResult_t result =
      duties ? ncclSuccess : service_start(&service, "watch", do_round, NULL, -1);
  if (result == ncclSuccess) {
    pthread_mutex_lock(&round_mutex);
    *duty = (struct duty){work, context, duties};
    duties = duty;
    pthread_mutex_unlock(&round_mutex);
  }
  pthread_mutex_unlock(&service_mutex);
  return result;
}

void patrol_give_up(struct duty *duty) {
  if (!duty->work) return;
  pthread_mutex_lock(&service_mutex);
  pthread_mutex_lock(&round_mutex);
  struct duty **link = &duties;
  while (*link != duty) link = &(*link)->next;
  *link = duty->next;
  duty->work = NULL;
  pthread_mutex_unlock(&round_mutex);
  if (!duties) service_stop(&service);
  pthread_mutex_unlock(&service_mutex);
}
