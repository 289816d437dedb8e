#include "comm/assembly.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "comm/health.h"
#include "core/error.h"

static const char *const motion_names[] = {[MOTION_SPLIT] = "ncclCommSplit",
                                           [MOTION_SHRINK] = "ncclCommShrink",
                                           [MOTION_GROW] = "ncclCommGrow"};

static const char *motion_name(const struct motion *motion) {
  return (uint32_t)motion->kind <= MOTION_GROW ? motion_names[motion->kind] : "an unknown call";
}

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
  struct roll *roll = &assembly->roll;
  snprintf(roll->occasion, sizeof roll->occasion, "%s", motion_name(&assembly->motion));
  uint64_t circle = 0;
  for (int rank = 0, place = 0; rank < assembly->parent->rank_count; rank++) {
    if (assembly->stays_away[rank]) {
      circle = topic_extend(circle, "without", rank);
    } else {
      roll->names[place++] = (uint8_t)rank;
    }
  }
  return family_next_topic(&assembly->parent->family, circle, &assembly->topic);
}

static ncclResult_t check_attendance(void *context) {
  const struct assembly *assembly = context;
  const struct ncclComm *parent = assembly->parent;
  enum presence worst = RANK_PRESENT;
  int absentee = -1;
  for (int rank = 0; rank < parent->rank_count; rank++) {
    if (assembly->stays_away[rank]) continue;
    TRY(gather_check_declined(&parent->seat->crew->transport.gather, rank, assembly->topic,
                              motion_name(&assembly->motion)));
    // The other lookout tells of this rank's own abort.
    if (rank == parent->rank) continue;
    const enum presence presence = board_presence(&parent->seat->crew->transport.board, rank);
    if (presence_is_member(presence) || !presence_is_worse(presence, worst)) continue;
    worst = presence;
    absentee = rank;
  }
  if (absentee < 0) return ncclSuccess;
  return FAIL(ncclRemoteError, "%s cannot end, as rank %d %s", motion_name(&assembly->motion),
              absentee, health_describe_fate(worst));
}

struct lookouts assembly_lookouts(struct assembly *assembly, struct lookout always) {
  return (struct lookouts){always, {assembly->parent ? check_attendance : NULL, assembly}};
}

const struct roll *assembly_roll(const struct assembly *assembly) {
  return assembly->parent && assembly->motion.kind != MOTION_GROW ? &assembly->roll : NULL;
}

static struct berth berth_at(const struct assembly *assembly) {
  struct berth berth = {.rank = count_below(assembly, assembly->parent->rank),
                        .rank_count = attendance(assembly)};
  bootstrap_derive_id(&assembly->parent->family.secret, assembly->topic, &berth.id);
  return berth;
}

void assembly_call_off(const struct assembly *assembly) {
  const struct berth berth = berth_at(assembly);
  bootstrap_decline(&assembly->parent->config, &berth, &assembly->roll);
}

static ncclResult_t exchange(struct assembly *assembly, struct lookout lookout,
                             struct motion *motions) {
  motions[0] = assembly->motion;
  if (attendance(assembly) == 1) return ncclSuccess;
  TRY(lookout_ask(lookout));
  TRY(check_attendance(assembly));
  const struct berth berth = berth_at(assembly);
  struct bootstrap *bootstrap = NULL;
  TRY(bootstrap_join(&assembly->parent->config, &berth, &assembly->roll, &bootstrap));
  bootstrap_post_lookouts(bootstrap, assembly_lookouts(assembly, lookout));
  ncclResult_t result =
      bootstrap_all_gather(bootstrap, &assembly->motion, sizeof *motions, motions);
  // Nobody may go on, and destroy the parent, while others would still take that for desertion.
  if (result == ncclSuccess) result = bootstrap_all_gather(bootstrap, NULL, 0, motions);
  bootstrap_leave(bootstrap, result);
  return result;
}

static ncclResult_t check_kinds(const struct assembly *assembly, const struct motion *motions) {
  const uint8_t *names = assembly->roll.names;
  for (int place = 1, count = attendance(assembly); place < count; place++) {
    if (motions[place].kind == motions[0].kind) continue;
    return FAIL(ncclInvalidUsage, "ranks disagree on a call: rank %d made %s and rank %d made %s",
                names[0], motion_name(&motions[0]), names[place], motion_name(&motions[place]));
  }
  return ncclSuccess;
}

// By key, and then as in the parent.
static int count_before(const struct motion *motions, int count, int place) {
  const struct motion *own = &motions[place];
  int before = 0;
  for (const struct motion *other = motions; other < motions + count; other++) {
    before += other->color == own->color &&
              (other->key < own->key || (other->key == own->key && other < own));
  }
  return before;
}

static void find_berth_by_color(struct assembly *assembly, const struct motion *motions,
                                struct berth *berth) {
  const struct ncclComm *parent = assembly->parent;
  const int color = assembly->motion.color;
  const int count = attendance(assembly);
  *berth =
      (struct berth){.rank = count_before(motions, count, count_below(assembly, parent->rank))};
  for (int rank = 0, place = -1; rank < parent->rank_count; rank++) {
    if (assembly->stays_away[rank]) continue;
    assembly->stays_away[rank] = motions[++place].color != color;
    if (assembly->stays_away[rank]) continue;
    berth->rank_count++;
    assembly->roll.names[count_before(motions, count, place)] = (uint8_t)rank;
  }
  bootstrap_derive_id(&parent->family.secret, topic_extend(assembly->topic, "color", color),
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

ncclResult_t assembly_decide(struct assembly *assembly, const struct motion *motions,
                             struct berth *berth) {
  const struct motion *own = &motions[count_below(assembly, assembly->parent->rank)];
  if (memcmp(own, &assembly->motion, sizeof *own) != 0)
    return FAIL(ncclRemoteError, "%s: the root broke the bootstrap protocol",
                assembly->roll.occasion);
  TRY(check_kinds(assembly, motions));
  if (assembly->motion.kind == MOTION_GROW)
    return find_berth_by_invitation(assembly, motions, berth);
  if (assembly->motion.color != NCCL_SPLIT_NOCOLOR) find_berth_by_color(assembly, motions, berth);
  return ncclSuccess;
}

ncclResult_t assembly_hold(struct assembly *assembly, struct lookout lookout, struct berth *berth) {
  struct motion *motions = calloc(MAX_RANKS, sizeof *motions);
  if (!motions) {
    const ncclResult_t result = FAIL_NO_MEMORY();
    assembly_call_off(assembly);
    return result;
  }
  ncclResult_t result = exchange(assembly, lookout, motions);
  if (result == ncclSuccess) result = assembly_decide(assembly, motions, berth);
  free(motions);
  return result;
}
