#include "comm/assembly.h"

#include <stdlib.h>
#include <string.h>

#include "comm/health.h"
#include "core/error.h"

static const char *const motion_names[] = {[MOTION_SPLIT] = "ncclCommSplit",
                                           [MOTION_SHRINK] = "ncclCommShrink",
                                           [MOTION_GROW] = "ncclCommGrow"};

// Of the ranks that attend, those below `rank`.
static int count_below(const struct assembly *assembly, int rank) {
  int count = 0;
  for (int lower = 0; lower < rank; lower++) count += !assembly->stays_away[lower];
  return count;
}

static int attendance(const struct assembly *assembly) {
  return count_below(assembly, assembly->parent->rank_count);
}

ncclResult_t assembly_convene(struct assembly *assembly) {
  uint64_t circle = 0;
  for (int rank = 0; rank < assembly->parent->rank_count; rank++) {
    if (assembly->stays_away[rank]) circle = topic_extend(circle, "without", rank);
  }
  return family_next_topic(&assembly->parent->family, circle, &assembly->topic);
}

// Ranks leave when they see a death, so the worst fate is the likeliest cause.
static ncclResult_t check_attendance(void *context) {
  const struct assembly *assembly = context;
  const struct ncclComm *parent = assembly->parent;
  enum presence worst = RANK_PRESENT;
  int absentee = -1;
  for (int rank = 0; rank < parent->rank_count; rank++) {
    if (assembly->stays_away[rank]) continue;
    const enum presence presence = board_presence(&parent->seat->crew->transport.board, rank);
    if (presence_is_member(presence) || presence <= worst) continue;
    worst = presence;
    absentee = rank;
  }
  if (absentee < 0) return ncclSuccess;
  return FAIL(ncclRemoteError, "%s cannot end, as rank %d %s", motion_names[assembly->motion.kind],
              absentee, health_describe_fate(worst));
}

struct lookouts assembly_lookouts(struct assembly *assembly, struct lookout always) {
  return (struct lookouts){always, {assembly->parent ? check_attendance : NULL, assembly}};
}

static ncclResult_t enter(const struct assembly *assembly, struct bootstrap **bootstrap) {
  const struct ncclComm *parent = assembly->parent;
  ncclUniqueId id;
  bootstrap_derive_id(&parent->family.secret, assembly->topic, &id);
  return bootstrap_join(&parent->config, &id, count_below(assembly, parent->rank),
                        attendance(assembly), bootstrap);
}

void assembly_call_off(const struct assembly *assembly) {
  struct bootstrap *bootstrap = NULL;
  enter(assembly, &bootstrap);
  bootstrap_leave(bootstrap);
}

static ncclResult_t exchange(struct assembly *assembly, struct lookout lookout,
                             struct motion *motions) {
  motions[0] = assembly->motion;
  if (attendance(assembly) == 1) return ncclSuccess;
  TRY(lookout_ask(lookout));
  TRY(check_attendance(assembly));
  struct bootstrap *bootstrap = NULL;
  TRY(enter(assembly, &bootstrap));
  bootstrap_post_lookouts(bootstrap, assembly_lookouts(assembly, lookout));
  ncclResult_t result =
      bootstrap_all_gather(bootstrap, &assembly->motion, sizeof *motions, motions);
  // Nobody may go on, and destroy the parent, while others would still take that for desertion.
  if (result == ncclSuccess) result = bootstrap_all_gather(bootstrap, NULL, 0, motions);
  bootstrap_leave(bootstrap);
  return result;
}

static ncclResult_t check_kinds(const struct motion *motions, int count) {
  for (int rank = 1; rank < count; rank++) {
    if (motions[rank].kind == motions[0].kind) continue;
    return FAIL(ncclInvalidUsage, "ranks disagree on a call: rank 0 made %s and rank %d made %s",
                motion_names[motions[0].kind], rank, motion_names[motions[rank].kind]);
  }
  return ncclSuccess;
}

static void find_berth_by_color(struct assembly *assembly, const struct motion *motions,
                                struct berth *berth) {
  const struct ncclComm *parent = assembly->parent;
  const struct motion *own = &assembly->motion;
  *berth = (struct berth){0};
  for (int rank = 0; rank < parent->rank_count; rank++) {
    if (assembly->stays_away[rank]) continue;
    const struct motion *other = motions++;
    assembly->stays_away[rank] = other->color != own->color;
    if (assembly->stays_away[rank]) continue;
    berth->rank_count++;
    berth->rank += other->key < own->key || (other->key == own->key && rank < parent->rank);
  }
  bootstrap_derive_id(&parent->family.secret, topic_extend(assembly->topic, "color", own->color),
                      &berth->id);
}

static ncclResult_t find_berth_by_invitation(const struct assembly *assembly,
                                             const struct motion *motions, struct berth *berth) {
  const struct motion *host = NULL;
  for (const struct motion *other = motions; other < motions + attendance(assembly); other++) {
    if (!other->has_invitation) continue;
    if (host && memcmp(&host->invitation, &other->invitation, sizeof host->invitation) != 0) {
      return FAIL(ncclInvalidUsage,
                  "ncclCommGrow: rank %d and rank %d have different ids. Only one rank calls "
                  "ncclCommGetUniqueId",
                  (int)(host - motions), (int)(other - motions));
    }
    host = other;
  }
  if (!host) return FAIL(ncclInvalidUsage, "ncclCommGrow: no rank has called ncclCommGetUniqueId");
  *berth =
      (struct berth){host->invitation, assembly->parent->rank, assembly->motion.grown_rank_count};
  return ncclSuccess;
}

static ncclResult_t hold(struct assembly *assembly, struct lookout lookout, struct motion *motions,
                         struct berth *berth) {
  TRY(exchange(assembly, lookout, motions));
  TRY(check_kinds(motions, attendance(assembly)));
  if (assembly->motion.kind == MOTION_GROW)
    return find_berth_by_invitation(assembly, motions, berth);
  if (assembly->motion.color != NCCL_SPLIT_NOCOLOR) find_berth_by_color(assembly, motions, berth);
  return ncclSuccess;
}

ncclResult_t assembly_hold(struct assembly *assembly, struct lookout lookout, struct berth *berth) {
  struct motion *motions = calloc(MAX_RANKS, sizeof *motions);
  if (!motions) {
    assembly_call_off(assembly);
    return FAIL_NO_MEMORY();
  }
  const ncclResult_t result = hold(assembly, lookout, motions, berth);
  free(motions);
  return result;
}
