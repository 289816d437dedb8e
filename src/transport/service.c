#include "transport/service.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/error.h"
#include "core/thread.h"

static void *run(void *argument) {
  const struct service *service = argument;
  for (;;) {
    struct pollfd inputs[] = {{service->stop, POLLIN, 0}, {service->wake_on, POLLIN, 0}};
    poll(inputs, 2, SERVICE_ROUND_MILLISECONDS);
    if (inputs[0].revents != 0) return NULL;
    service->work(service->context);
  }
}

ncclResult_t service_start(struct service *service, const char *role, void (*work)(void *context),
                           void *context, int wake_on) {
  *service = (struct service){work, context, wake_on, .stop = eventfd(0, EFD_CLOEXEC)};
  if (service->stop < 0) return FAIL_SYSTEM(errno, "cannot start the %s thread", role);
  const ncclResult_t result = thread_start(&service->thread, role, run, service);
  service->running = result == ncclSuccess;
  if (!service->running) close(service->stop);
  return result;
}

void service_stop(struct service *service) {
  if (!service->running) return;
  eventfd_write(service->stop, 1);
  pthread_join(service->thread, NULL);
  close(service->stop);
  service->running = false;
}
