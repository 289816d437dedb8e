// A copy of all that the board says about the ranks, and what follows from it.
#ifndef PARTCCL_COLL_WATCH_SCENE_H
#define PARTCCL_COLL_WATCH_SCENE_H

#include "coll/watch/standing.h"

struct scene_rank {
  enum presence presence;
  bool is_stopped;           // its process has not looked at the board for a while
  uint32_t next_collective;  // the first that its history lacks
  struct standing standing;
  struct history history;
  struct issue_log log;
  struct issue_log replays;
};

struct scene {
  uint64_t hash;
  int rank_count;
  uint32_t first_number;   // of the kernels' collectives
  uint32_t history_round;  // all histories were copied after it began
  struct scene_rank ranks[];
};

// NULL without memory. The caller frees it.
struct scene *scene_take(const struct bulletin *bulletin, const struct board *board, int64_t now);

// Whether the histories are newer than the wait of this rank's kernel or gate.
bool scene_has_histories_for(const struct scene *scene, int rank);
// Whether they are for any rank, and so show the present.
bool scene_has_histories(const struct scene *scene);

// For a rank that waits in a collective: the first of its launch that some rank has not started, or
// else the launch's first.
uint32_t scene_stalled_collective(const struct scene *scene, int rank);
// The ranks that have not started that, or the rank's collective by copies.
struct rank_set scene_absentees(const struct scene *scene, int rank);
// Those, or if there are none or the rank waits otherwise, the peers that its notes name.
struct rank_set scene_awaited(const struct scene *scene, int rank);

// Notes do not show a large call's progress. This is how many microseconds the rank's wait may
// last while data moves; 0 if none can be moving.
int64_t scene_time_for_data(const struct scene *scene, int rank);

#endif
