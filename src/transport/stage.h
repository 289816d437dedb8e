// The stage: scratch for large calls, which has addresses from init on, and memory once it is
// needed. Rank r's part is at base + r * site.stage_bytes. It starts with any contents.
#ifndef PARTCCL_TRANSPORT_STAGE_H
#define PARTCCL_TRANSPORT_STAGE_H

#include <pthread.h>
#include <stdatomic.h>

#include "core/lookout.h"
#include "transport/site.h"

struct mapped_transport;

// A run is the parts of consecutive ranks of one process and device. It is one allocation.
struct stage {
  char *base;
  atomic_bool is_complete;
  atomic_bool is_in_use;  // this process has had runs, and wants them after a release
  atomic_size_t stand_in_bytes;
  struct mapping reservation;
  pthread_mutex_t asking;  // held while couriers answer, so they never take it

  pthread_mutex_t mutex;  // guards the rest
  uint64_t era;           // changes under both locks. Parcels of another are from before a release
  bool is_announced;      // every process has been sent this one's runs
  bool has_dropped_a_run;
  struct mapping runs[MAX_RANKS];  // by their first ranks
};

// Reserves the addresses, unless site.stage_bytes is 0.
ncclResult_t stage_open(struct mapped_transport *transport);
// Accepts one that is all zeros.
void stage_close(struct mapped_transport *transport);

// Puts memory behind every part. It waits for peers' couriers, but for no kernel, and may be tried
// again after a failure. What a rank's part holds outlasts the rank. If its process left before
// anyone needed the stage, the part is private memory, through which nothing can be passed.
ncclResult_t stage_require(struct mapped_transport *transport, struct lookout lookout);

// Gives the memory back, once no rank uses or requires it. All processes do, and name the same new
// era, before any requires it again.
void stage_release(struct mapped_transport *transport, uint64_t era);
// Requires it if this process had memory in it before.
ncclResult_t stage_restore(struct mapped_transport *transport);
// What a rank of this process has in it, or had before the release.
size_t stage_bytes_of(const struct mapped_transport *transport, int rank);

// For the courier's thread.
ncclResult_t stage_answer(struct mapped_transport *transport, const struct parcel *question);
void stage_accept(struct mapped_transport *transport, const struct parcel *run);
// A parcel's descriptor did not arrive.
void stage_note_loss(struct stage *stage);

#endif
