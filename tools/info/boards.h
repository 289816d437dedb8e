// Finds the boards of the user's communicators, through the descriptors of their processes. Those
// take no part in it, so it works while they are stopped, and the system keeps other users out.
#ifndef PARTCCL_TOOLS_INFO_BOARDS_H
#define PARTCCL_TOOLS_INFO_BOARDS_H

#include "transport/board.h"

// It can only be read, and only until the visit ends.
struct found_board {
  const struct bulletin *bulletin;
  const struct board *board;
  int descriptor;
};

// Visits each once.
void boards_visit(void (*visit)(const struct found_board *found, void *context), void *context);

#endif
