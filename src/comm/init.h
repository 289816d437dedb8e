// Creating a rank: first what needs the caller's thread, then what needs the other ranks.
#ifndef PARTCCL_COMM_INIT_H
#define PARTCCL_COMM_INIT_H

#include "comm/admission.h"
#include "comm/assembly.h"

struct init_request {
  ncclComm_t *handle;
  const ncclConfig_t *config;
  struct berth berth;
  int ordinal;  // or CURRENT_DEVICE
  bool always_blocks;
};

struct init {
  struct init *next;
  ncclComm_t *handle;
  struct berth berth;           // its rank count is 0 as long as it is not known
  struct bootstrap *bootstrap;  // once the rank has taken its berth, if it has peers
  bool has_joined;              // or has failed to
  struct ncclComm *comm;        // NULL for a rank without a color
  struct assembly assembly;     // its parent is NULL if there is none
  unsigned parents_interruptions;
  bool blocks;
  struct unit_set units;  // the parent's
  pthread_t caller;
  struct rank_record record;
  pthread_t thread;
  ncclResult_t result;
};

// These write the handle, which init_end takes back if the init fails.
ncclResult_t init_prepare(const struct init_request *request, struct init **prepared);
// For a rank that descends from one of the assembly's parent, and shares its device. A `refusal`
// that is an error is passed on to the other ranks, and returned.
ncclResult_t init_prepare_child(const struct assembly *assembly, ncclResult_t refusal,
                                ncclComm_t *handle, const ncclConfig_t *config,
                                struct init **prepared);

// Waits for the other ranks, and sets the result.
void init_run(struct init *init);
// In place of init_run: makes the other ranks fail rather than wait.
void init_cancel(struct init *init, ncclResult_t reason);
// Frees the init, and returns its result.
ncclResult_t init_end(struct init *init);
// In place of these three. Leaves the handle alone, and the result to ncclCommGetAsyncError.
ncclResult_t init_start_in_background(struct init *init);

#endif
