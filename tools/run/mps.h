// An MPS daemon that only those find who know its directory.
#ifndef PARTCCL_TOOLS_RUN_MPS_H
#define PARTCCL_TOOLS_RUN_MPS_H

#include <stdbool.h>

// These take all of the calling process's children for the daemon's. They print their failures.
bool mps_start(const char *directory);
void mps_stop(void);

// Makes the programs that this process runs the daemon's clients.
void mps_join(const char *directory);

#endif
