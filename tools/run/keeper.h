// A process that owns what must not outlast the command: a temporary directory, and the MPS daemon.
// It has a session of its own and cleans up when this process ends, so that even SIGKILL to the
// whole process group leaves nothing.
#ifndef PARTCCL_TOOLS_RUN_KEEPER_H
#define PARTCCL_TOOLS_RUN_KEEPER_H

#include <stdbool.h>
#include <sys/types.h>

#include "run.h"

struct keeper {
  pid_t pid;
  int socket;
  struct path directory;
};

struct keeper keeper_start(bool with_mps);

// Returns once all is gone.
void keeper_dismiss(const struct keeper *keeper);

#endif
