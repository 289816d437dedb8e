// What lets a long wait be ended from outside.
#ifndef PARTCCL_CORE_LOOKOUT_H
#define PARTCCL_CORE_LOOKOUT_H

#include "nccl.h"

enum { LOOKOUT_MICROSECONDS = 20000 };

// Is asked that often during a wait, which ends with any error that it gives. May be all zeros.
struct lookout {
  ncclResult_t (*look)(void *context);
  void *context;
};

static inline ncclResult_t lookout_ask(struct lookout lookout) {
  return lookout.look ? lookout.look(lookout.context) : ncclSuccess;
}

#endif
