#include "coll/watch/scene.h"

#include <stdlib.h>

#include "coll/types.h"
#include "coll/watch/trail.h"

enum { STOPPED_MICROSECONDS = 1000000, SLOWEST_BYTES_A_MICROSECOND = 100 };

struct scene *scene_take(const struct bulletin *bulletin, const struct board *board, int64_t now) {
  const int rank_count = (int)BULLETIN_READ(bulletin->rank_count);
  struct scene *scene = malloc(sizeof *scene + (rank_count * sizeof *scene->ranks));
  if (!scene) return NULL;
  *scene = (struct scene){BULLETIN_READ(bulletin->hash), rank_count,
                          BULLETIN_READ(bulletin->first_number),
                          __atomic_load_n(&board->history_served, __ATOMIC_ACQUIRE)};
  for (int rank = 0; rank < rank_count; rank++) {
    struct scene_rank *own = &scene->ranks[rank];
    own->standing = bulletin_standing(&bulletin->ranks[rank]);
    own->presence = BULLETIN_READ(board->ranks[rank].presence);
    own->is_stopped = now - own->standing.seen_at > STOPPED_MICROSECONDS;
    if (own->presence != RANK_PRESENT || own->standing.way > IN_COLLECTIVE)
      own->standing.way = NOT_WAITING;
  }
  for (int rank = 0; rank < rank_count; rank++) {
    struct scene_rank *own = &scene->ranks[rank];
    bulletin_copy(&own->history, BOARD_HISTORY(board, rank), sizeof own->history);
    bulletin_copy(&own->log, &bulletin->ranks[rank].log, sizeof own->log);
    bulletin_copy(&own->replays, &bulletin->ranks[rank].replays, sizeof own->replays);
    own->next_collective = history_next_collective(&own->history, scene->first_number);
  }
  return scene;
}

bool scene_has_histories_for(const struct scene *scene, int rank) {
  const struct standing *standing = &scene->ranks[rank].standing;
  if (!standing_waits_in_kernel(standing)) return false;
  // A rank shows its history on its way to a gate, where its first note may have come before.
  if (standing->is_at_gate) return standing->waited > 0;
  return is_since(scene->history_round, standing->since_round);
}

bool scene_has_histories(const struct scene *scene) {
  for (int rank = 0; rank < scene->rank_count; rank++) {
    if (scene_has_histories_for(scene, rank) && !scene->ranks[rank].is_stopped) return true;
  }
  return false;
}

uint32_t scene_stalled_collective(const struct scene *scene, int rank) {
  const struct scene_rank *own = &scene->ranks[rank];
  uint32_t least = own->next_collective;
  for (int peer = 0; peer < scene->rank_count; peer++) {
    if ((int32_t)(scene->ranks[peer].next_collective - least) < 0)
      least = scene->ranks[peer].next_collective;
  }
  const bool is_in_launch =
      least != own->next_collective && (int32_t)(least - own->standing.place) > 0;
  return is_in_launch ? least : own->standing.place;
}

struct rank_set scene_absentees(const struct scene *scene, int rank) {
  const struct standing *standing = &scene->ranks[rank].standing;
  if (standing->way == IN_COPIES && standing->kind % PEER_IN_KIND < SIGNATURE_SEND)
    return standing_peers(standing);
  struct rank_set absentees = {0};
  if (standing->way != IN_COLLECTIVE || !scene_has_histories_for(scene, rank)) return absentees;
  const uint32_t number = scene_stalled_collective(scene, rank);
  for (int peer = 0; peer < scene->rank_count; peer++) {
    if (peer != rank && (int32_t)(scene->ranks[peer].next_collective - number) <= 0)
      rank_set_add(&absentees, peer);
  }
  return absentees;
}

struct rank_set scene_awaited(const struct scene *scene, int rank) {
  struct rank_set awaited = scene_absentees(scene, rank);
  if (rank_set_size(&awaited) > 0) return awaited;
  const struct standing *standing = &scene->ranks[rank].standing;
  const struct rank_set noted = standing_peers(standing);
  const bool is_collective = standing->way == IN_COLLECTIVE;
  for (int peer = 0; peer < scene->rank_count; peer++) {
    if (is_collective && peer == rank) continue;
    if (rank_set_has(&noted, peer) || (is_collective && scene->ranks[peer].is_stopped))
      rank_set_add(&awaited, peer);
  }
  return awaited;
}

static bool may_be_in_message(const struct scene_rank *own, int peer, bool sends) {
  const uint32_t kind = signature_of_message(0, sends).kind + (peer * PEER_IN_KIND);
  return rank_set_has(&own->log.grouped[sends], peer) ||
         own->history.messages[(own->history.message_count - 1) % RECENT_CALLS].kind == kind;
}

static uint64_t moving_in_collective(const struct scene *scene, int rank) {
  const struct scene_rank *own = &scene->ranks[rank];
  const struct rank_set absentees = scene_absentees(scene, rank);
  if (rank_set_size(&absentees) > 0) return 0;
  const struct call_record *call = &own->history.collectives[own->standing.place % RECENT_CALLS];
  return signature_bytes((struct signature){call->count, call->kind}, scene->rank_count);
}

static uint64_t moving_in_messages(const struct scene *scene, int rank) {
  const struct standing *standing = &scene->ranks[rank].standing;
  uint64_t bytes = 0;
  for (int sends = 0; sends < 2; sends++) {
    for (int peer = 0; peer < scene->rank_count; peer++) {
      if (!rank_set_has(&standing->peers[sends], peer)) continue;
      if (standing->way == IN_COPIES || may_be_in_message(&scene->ranks[peer], rank, !sends))
        bytes += standing->amounts[sends];
    }
  }
  return bytes;
}

int64_t scene_time_for_data(const struct scene *scene, int rank) {
  const enum wait_way way = scene->ranks[rank].standing.way;
  if (way < IN_COPIES) return 0;
  const uint64_t bytes =
      way == IN_COLLECTIVE ? moving_in_collective(scene, rank) : moving_in_messages(scene, rank);
  return (int64_t)(bytes / SLOWEST_BYTES_A_MICROSECOND);
}
