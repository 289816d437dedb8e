// One rank of a communicator, and the end of its life.
#ifndef PARTCCL_COMM_COMM_H
#define PARTCCL_COMM_COMM_H

#include "coll/crew.h"
#include "comm/family.h"
#include "comm/windows.h"

struct ncclComm {
  uint64_t magic;
  unsigned generation;  // the fork_generation of its process
  int rank;
  int rank_count;  // 0 until a child has found its place
  int ordinal;
  uint64_t green_context;
  uint64_t hash;      // equal on all ranks
  struct seat *seat;  // NULL once init has failed
  struct config config;
  ncclConfig_t wishes;
  bool blocks;
  bool registers_buffers;
  bool is_tenant;
  atomic_bool ready;  // init has succeeded
  atomic_bool finalized;
  atomic_bool suspended;
  atomic_bool halted;   // by ncclCommRevoke or NCCL_SHRINK_ABORT
  atomic_bool revoked;  // by the first
  atomic_bool is_ending;
  atomic_bool fault_reported;
  // API calls and queued tasks. An abort from another thread frees nothing until they are gone.
  atomic_int users;
  atomic_int holders;  // likewise: inits, its children's too, and endings
  atomic_int pending;  // those of them that run in the background
  _Atomic ncclResult_t background_error;
  atomic_uint interruptions;  // aborts and halts, which stop the inits that hold it
  struct family family;
  struct scaled_sum *scaled_sums;
  struct held_windows windows;
};

ncclResult_t comm_create(const struct config *config, struct ncclComm **comm);
void comm_conclude_init(struct ncclComm *comm, ncclResult_t result);

// Whether this process is a forked child of the one that has the communicator.
bool comm_is_inherited(const struct ncclComm *comm);
// Refuses that, NULL, and what does not look like a communicator.
ncclResult_t comm_check_handle(const struct ncclComm *comm, const char *function);
// Also refuses one whose init has failed, or has not ended.
ncclResult_t comm_check_ready(const struct ncclComm *comm, const char *function);
// Refuses one for which ncclCommGetAsyncError would give ncclInProgress.
ncclResult_t comm_check_settled(const struct ncclComm *comm, const char *function);
// Checks that it is ready. On success, comm_release must follow.
ncclResult_t comm_acquire(struct ncclComm *comm, const char *function);
void comm_release(struct ncclComm *comm);
// Refuses one that is not settled, has been finalized or halted, or has failed.
ncclResult_t comm_check_usable(struct ncclComm *comm);

// Also forgets how the previous work in the background went.
void comm_hold(struct ncclComm *comm);
void comm_let_go(struct ncclComm *comm);
// For a holder's work in the background.
void comm_begin_pending(struct ncclComm *comm);
void comm_end_pending(struct ncclComm *comm, ncclResult_t result);
// What ncclCommGetAsyncError reports.
ncclResult_t comm_state(struct ncclComm *comm);

// Makes the rank's calls give up, and refuses new ones. Does not wait.
void comm_halt(struct ncclComm *comm);
// Waits until the rank's calls have ended, those that other threads are making too.
ncclResult_t comm_await_silence(struct ncclComm *comm);
// True for the first to ask, who must destroy it.
bool comm_claim_end(struct ncclComm *comm);
ncclResult_t comm_destroy(struct ncclComm *comm);
ncclResult_t comm_abort(struct ncclComm *comm);

#endif
