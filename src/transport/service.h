// A helper thread that sleeps between rounds of work, and stops at once when told to.
#ifndef PARTCCL_TRANSPORT_SERVICE_H
#define PARTCCL_TRANSPORT_SERVICE_H

#include <pthread.h>
#include <stdbool.h>

#include "nccl.h"

enum { SERVICE_ROUND_MILLISECONDS = 250 };

struct service {
  void (*work)(void *context);
  void *context;
  int wake_on;  // a descriptor whose input starts a round early, or -1
  int stop;
  bool running;
  pthread_t thread;
};

ncclResult_t service_start(struct service *service, const char *role, void (*work)(void *context),
                           void *context, int wake_on);
// Accepts one that is all zeros.
void service_stop(struct service *service);

#endif
