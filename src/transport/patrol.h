// One thread does the rounds of all of a process's communicators, and lives while there are any.
#ifndef PARTCCL_TRANSPORT_PATROL_H
#define PARTCCL_TRANSPORT_PATROL_H

#include "transport/service.h"

// Its work is done every SERVICE_ROUND_MILLISECONDS. It must not wait, nor call a GPU's runtime.
struct duty {
  void (*work)(void *context);
  void *context;
  struct duty *next;
};

ncclResult_t patrol_take_on(struct duty *duty, void (*work)(void *context), void *context);
// The work is not running when this returns. Accepts one that is all zeros.
void patrol_give_up(struct duty *duty);

#endif
