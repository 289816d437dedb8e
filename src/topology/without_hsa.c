// A build without the HIP back end sees no AMD GPU.
#include "topology/hsa.h"

int hsa_list_gpus(struct agent **agents) {
  *agents = NULL;
  return 0;
}

bool hsa_ask_preferred_engines(const struct agent *from, const struct agent *to, uint32_t *mask) {
  (void)from;
  (void)to;
  *mask = 0;
  return false;
}
