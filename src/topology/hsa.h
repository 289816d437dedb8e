// The HSA runtime, opened at run time.
#ifndef PARTCCL_TOPOLOGY_HSA_H
#define PARTCCL_TOPOLOGY_HSA_H

#include "topology/agents.h"

// Allocates them, and fills in all but `kfd`. Returns their number, which is 0 after a failure.
int hsa_list_gpus(struct agent **agents);
// False if the runtime has no such query.
bool hsa_ask_preferred_engines(const struct agent *from, const struct agent *to, uint32_t *mask);
// After the list: makes libraries that are loaded from now on use the runtime's copy of libdrm.
void hsa_share_libdrm(void);

#endif
