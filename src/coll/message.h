// One rank's end of a copy between two ranks. Those between a pair are matched in the order issued.
#ifndef PARTCCL_COLL_MESSAGE_H
#define PARTCCL_COLL_MESSAGE_H

#include <stdbool.h>

#include "kernels/args.h"

struct message {
  char *buffer;
  uint64_t bytes;
  int peer;
  bool sends;
};

#endif
