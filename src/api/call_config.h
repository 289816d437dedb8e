// What an ncclCollConfig_t asks of one call.
#ifndef PARTCCL_API_CALL_CONFIG_H
#define PARTCCL_API_CALL_CONFIG_H

#include "nccl.h"

// All zeros ask for nothing.
struct call_config {
  int min_blocks;  // 0 for the communicator's; never above a max_blocks that is set
  int max_blocks;  // 0 for the communicator's
  bool sets_policy;
  bool wants_engines;  // that policy has NCCL_CTA_POLICY_ZERO
  void *launch_event;  // the program's, to record at the launch; or NULL
};

// `given` may be NULL.
ncclResult_t call_config_read(const ncclCollConfig_t *given, struct call_config *config);

#endif
