// What a unique id holds.
#ifndef PARTCCL_COMM_BOOTSTRAP_UNIQUE_ID_H
#define PARTCCL_COMM_BOOTSTRAP_UNIQUE_ID_H

#include "comm/bootstrap/address.h"
#include "comm/bootstrap/bootstrap.h"

enum { UNKNOWN_KEEPER = BOOTSTRAP_MAX_RANKS };
#define UNKNOWN_KEEPERS_NAME "the id's maker (usually rank 0)"

struct unique_id {
  uint64_t magic;
  struct job_secret secret;
  union address root_address;
  uint32_t rank_0_starts_root;  // under NCCL_COMM_ID
  uint32_t keeper;              // a rank in the root's process, or UNKNOWN_KEEPER
};

// Refuses an id that bootstrap_create_id did not make.
ncclResult_t unique_id_open(const ncclUniqueId *id, struct unique_id *contents);

#endif
