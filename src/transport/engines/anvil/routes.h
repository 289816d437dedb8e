// Which engine and which queue serve a peer, and which doorbells a kernel can ring. All are pure.
#ifndef PARTCCL_TRANSPORT_ENGINES_ANVIL_ROUTES_H
#define PARTCCL_TRANSPORT_ENGINES_ANVIL_ROUTES_H

#include "transport/engines/anvil/anvil.h"

enum engine_source { ENGINE_PREFERRED, ENGINE_FROM_MAP, ENGINE_FOLDED };

struct engine_choice {
  int engine;
  enum engine_source source;
};

struct engine_question {
  const struct partition *from;
  const struct partition *to;
  int host_engines;  // of `from`, which has at least one engine
  int xgmi_engines;
  uint32_t preferred_mask;
};

struct engine_choice route_choose_engine(const struct engine_question *question);

// Fills in queue_of_peer, given at least one queue. A peer whose engine has none takes another's.
void route_share_queues(const struct engine_choice *choices, int rank_count, int rank,
                        struct anvil *anvil);

// For gfx942 and gfx950: whether a kernel's write to the doorbell goes to another engine.
bool route_misses_doorbell(uintptr_t address);

#endif
