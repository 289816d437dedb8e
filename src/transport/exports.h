// Users' buffers that this process lets its peers reach: those registered, ncclMemAlloc's
// from their first use, and those of a graph's calls while the graph exists.
#ifndef PARTCCL_TRANSPORT_EXPORTS_H
#define PARTCCL_TRANSPORT_EXPORTS_H

#include <pthread.h>

#include "transport/board.h"
#include "transport/ranges.h"

struct export;

struct exports {
  struct exports *next;
  const struct shared_board *board;
  // Couriers never wait for it, so it may be held while they answer.
  pthread_mutex_t live_mutex;
  struct ranges live;  // of struct export
  pthread_mutex_t retiring_mutex;
  struct export *retiring;  // deregistered while calls were still running
};

// How far a buffer was shared, and how importers find it.
struct export_terms {
  uint64_t number;
  uint64_t offset;  // in the import
  bool with_own_devices;
  bool with_all;
};

void exports_open(struct exports *exports, const struct shared_board *board);
// Accepts one that is all zeros.
void exports_close(struct exports *exports);

// *handle is NULL if peers need no help to reach the buffer, or cannot be given any.
ncclResult_t exports_register(struct exports *exports, int rank, const void *buffer, size_t bytes,
                              struct export **handle);
// Waits for stopped peers, and gives ncclMemAlloc's memory a handle too. Sets *terms if it does.
ncclResult_t exports_register_window(struct exports *exports, int rank, const void *buffer,
                                     size_t bytes, struct export **handle,
                                     struct export_terms *terms);
// Never waits: peers keep the buffer mapped until `calls_done`, which may be NULL, has happened.
ncclResult_t exports_deregister(struct exports *exports, const struct export *handle,
                                struct event *calls_done);
// Retracts the deregistered buffers whose calls have ended, and those of graphs that are gone.
void exports_tidy(struct exports *exports);
// Retracts one of ncclMemAlloc's allocations from every communicator.
void exports_forget_allocation(const void *base);

// Gives a buffer's address in each process. False if some peer cannot reach it.
// Unless `capturing` is NULL, a buffer that is not shared yet is shared for that queue's graph.
bool exports_locate(struct exports *exports, int rank, const struct queue *capturing,
                    const void *buffer, size_t bytes, uint64_t *addresses);

#endif
