// Creating a rank: first what needs the caller's thread, then what needs the other ranks.
#ifndef PARTCCL_COMM_INIT_H
#define PARTCCL_COMM_INIT_H

#include "comm/admission.h"
#include "comm/comm.h"

struct init_request {
  ncclComm_t *handle;
  ncclUniqueId id;
  int rank;
  int rank_count;
  int ordinal;  // or CURRENT_DEVICE
  const ncclConfig_t *config;
};

struct init {
  struct init *next;
  struct init_request request;
  struct config config;
  struct ncclComm *comm;
  struct rank_record record;
  pthread_t thread;
  ncclResult_t result;
};

// Writes the handle, which init_end takes back if the init fails.
ncclResult_t init_prepare(const struct init_request *request, struct init **prepared);
// Waits for the other ranks, and sets the result.
void init_run(struct init *init);
// In place of init_run: makes the other ranks fail rather than wait.
void init_cancel(struct init *init, ncclResult_t reason);
// Frees the init, and returns its result.
ncclResult_t init_end(struct init *init);

#endif
