// Events. Only the host signals them, as no GPU runs.
#include <errno.h>
#include <time.h>

#include "driver.h"

// Signal events index the event page, and the other kinds are numbered apart.
enum { MOST_EVENTS = KFD_SIGNAL_EVENT_LIMIT, FIRST_OTHER_ID = 1 << 30 };

static struct event {
  bool exists;
  bool resets_itself;
  bool signalled;
} events[MOST_EVENTS];

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct event *find_event(uint32_t id) {
  const uint32_t index = id & ~FIRST_OTHER_ID;
  return index < MOST_EVENTS && events[index].exists ? &events[index] : NULL;
}

int create_event(struct kfd_ioctl_create_event_args *args) {
  for (uint32_t index = 1; index < MOST_EVENTS; index++) {
    if (events[index].exists) continue;
    events[index] = (struct event){.exists = true, .resets_itself = args->auto_reset};
    args->event_id = args->event_type == KFD_IOC_EVENT_SIGNAL ? index : index | FIRST_OTHER_ID;
    args->event_slot_index = index;
    args->event_trigger_data = args->event_id;
    return 0;
  }
  return ENOMEM;
}

int set_event(uint32_t id, bool signalled) {
  struct event *event = find_event(id);
  if (!event) return EINVAL;
  event->signalled = signalled;
  pthread_cond_broadcast(&changed);
  return 0;
}

int destroy_event(uint32_t id) {
  const int error = set_event(id, false);
  if (error == 0) find_event(id)->exists = false;
  return error;
}

static uint32_t count_signalled(const struct kfd_ioctl_wait_events_args *args, bool consumes) {
  const struct kfd_event_data *awaited = (const void *)args->events_ptr;
  uint32_t count = 0;
  for (uint32_t i = 0; i < args->num_events; i++) {
    struct event *event = find_event(awaited[i].event_id);
    count += !event || event->signalled;
    if (event && consumes && event->resets_itself) event->signalled = false;
  }
  return count;
}

// A wait may end early, which the runtime tolerates. That stands in for the ages by which the real
// driver tells each of several waiters about one signal.
int wait_events(struct kfd_ioctl_wait_events_args *args) {
  const long most_ms = 100;
  const uint32_t needed = args->wait_for_all ? args->num_events : 1;
  struct timespec deadline;
  clock_gettime(CLOCK_REALTIME, &deadline);
  deadline.tv_nsec += (args->timeout < most_ms ? args->timeout : most_ms) * 1000000;
  deadline.tv_sec += deadline.tv_nsec / 1000000000;
  deadline.tv_nsec %= 1000000000;
  while (count_signalled(args, false) < needed) {
    if (pthread_cond_timedwait(&changed, &driver_mutex, &deadline) == ETIMEDOUT) {
      args->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
      return 0;
    }
  }
  count_signalled(args, true);
  args->wait_result = KFD_IOC_WAIT_RESULT_COMPLETE;
  return 0;
}
