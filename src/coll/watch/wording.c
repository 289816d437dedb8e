#include "coll/watch/wording.h"

#include <inttypes.h>
#include <string.h>

#include "coll/watch/trail.h"
#include "core/log.h"

enum { MOST_RANGES = 8, MOST_STATES = 8, MOST_CYCLE_MEMBERS = 4, TRAIL_BYTES = 800 };

void word_ranks(const struct rank_set *ranks, struct text *text) {
  int left = rank_set_size(ranks);
  text_append(text, left == 1 ? "rank" : "ranks");
  int first = rank_set_next(ranks, 0);
  for (int ranges = 0; left > 0 && ranges < MOST_RANGES; ranges++) {
    int end = first + 1;
    while (end < MAX_RANKS && rank_set_has(ranks, end)) end++;
    text_append(text, "%s %d", ranges > 0 ? "," : "", first);
    if (end - first > 1) text_append(text, "-%d", end - 1);
    left -= end - first;
    first = rank_set_next(ranks, end);
  }
  if (left > 0) text_append(text, " and %d more", left);
}

static void word_collective(const struct scene *scene, int rank, struct text *text) {
  const uint32_t number = scene_stalled_collective(scene, rank);
  struct issued_call call = {scene->ranks[rank].history.collectives[number % RECENT_CALLS], 0};
  if (scene_has_histories_for(scene, rank) && call.record.number == number) {
    call.record.number = number - scene->first_number + 1;
    call_describe(&call, text);
  } else {
    text_append(text, "collective #%u",
                scene->ranks[rank].standing.place - scene->first_number + 1);
  }
}

static void word_messages(const struct standing *standing, struct text *text) {
  const struct issued_call collective = {
      {standing->amounts[rank_set_size(&standing->peers[1]) > 0], standing->kind, 0},
      CALL_IS_BY_COPIES};
  if (standing->way == IN_COPIES && call_is_collective(&collective)) {
    call_describe(&collective, text);
    return;
  }
  const char *joint = "";
  for (int sends = 0; sends < 2; sends++) {
    const int count = rank_set_size(&standing->peers[sends]);
    if (count == 0) continue;
    text_append(text, "%s%s(%s%" PRIu64 " bytes) %s ", joint, sends ? "Send" : "Recv",
                count > 1 ? "up to " : "", standing->amounts[sends], sends ? "to" : "from");
    word_ranks(&standing->peers[sends], text);
    joint = " and ";
  }
  if (standing->way == IN_COPIES) text_append(text, " by copies");
}

void word_wait(const struct scene *scene, int rank, struct text *text) {
  const struct standing *standing = &scene->ranks[rank].standing;
  if (standing->way == ON_HOST) {
    text_append(text, "for ");
    word_ranks(&standing->peers[0], text);
    text_append(text, " while %s", standing->activity);
    return;
  }
  text_append(text, "in ");
  if (standing->way == IN_COLLECTIVE) {
    word_collective(scene, rank, text);
  } else if (standing->way == FOR_SIGNALS) {
    text_append(text, "WaitSignal");
    if (rank_set_size(&standing->peers[0]) == 1)
      text_append(text, "(sigIdx %" PRIu64 ")", standing->amounts[0]);
    text_append(text, " from ");
    word_ranks(&standing->peers[0], text);
  } else {
    word_messages(standing, text);
  }
}

bool word_latest_call(const struct scene *scene, int rank, struct text *text) {
  struct trail trail;
  trail_of_log(&scene->ranks[rank].log, &trail);
  if ((trail.count == 0 || !(trail.calls[0].manner & CALL_IS_BY_COPIES)) &&
      scene_has_histories(scene))
    trail_of_history(&scene->ranks[rank].history, scene->first_number, &trail);
  if (trail.count > 0) call_describe(&trail.calls[0], text);
  return trail.count > 0;
}

static void word_past(const struct scene *scene, int rank, struct text *text) {
  const struct scene_rank *own = &scene->ranks[rank];
  char chars[ERROR_TEXT_BYTES] = "";
  struct text call = TEXT_IN(chars);
  text_append(text, word_latest_call(scene, rank, &call) ? "; last call %s" : "; no call yet%s",
              chars);
  const uint32_t started = own->next_collective - scene->first_number;
  if (own->presence == RANK_PRESENT && scene_has_histories(scene) &&
      (int32_t)(own->log.collectives - started) > 0) {
    text_append(text, "; its next collective is issued, but queued behind other work");
  }
}

void word_state(const struct scene *scene, int rank, struct text *text) {
  static const char *const fates[] = {[RANK_DESTROYED] = "has destroyed the communicator",
                                      [RANK_ABORTED] = "has aborted",
                                      [RANK_DIED] = "has died or exited",
                                      [RANK_REVOKED] = "has revoked the communicator or failed"};
  const struct scene_rank *own = &scene->ranks[rank];
  if (own->presence != RANK_PRESENT) {
    text_append(text, "%s", fates[own->presence <= RANK_REVOKED ? own->presence : RANK_DIED]);
  } else if (own->is_stopped) {
    text_append(text, "process stopped");
  } else if (!standing_is_held_up(&own->standing)) {
    text_append(text, "not waiting");
  } else {
    text_append(text, "waiting ");
    word_wait(scene, rank, text);
    const struct rank_set absentees = scene_absentees(scene, rank);
    if (rank_set_size(&absentees) == 0) return;
    text_append(text, " for ");
    word_ranks(&absentees, text);
    return;
  }
  word_past(scene, rank, text);
}

void word_stall(const struct scene *scene, int rank, struct text *text) {
  const struct standing *standing = &scene->ranks[rank].standing;
  text_append(text, "rank %d of communicator %016" PRIx64 " has waited %.1f s ", rank, scene->hash,
              (double)standing->waited / 1e6);
  word_wait(scene, rank, text);
  const struct rank_set absentees = scene_absentees(scene, rank);
  if (rank_set_size(&absentees) > 0) {
    text_append(text, ", and ");
    word_ranks(&absentees, text);
    text_append(text, " %s not arrived", rank_set_size(&absentees) == 1 ? "has" : "have");
  } else if (standing->way == IN_COLLECTIVE && scene_has_histories_for(scene, rank)) {
    text_append(text, ", though all ranks have started it");
  }
  const struct rank_set awaited = scene_awaited(scene, rank);
  const int first = rank_set_next(&awaited, 0);
  if (first >= scene->rank_count) return;
  text_append(text, ". Rank %d: ", first);
  word_state(scene, first, text);
}

void word_deadlock(const struct scene *scene, const struct cycle *cycle, struct text *text) {
  int lowest = 0;
  for (int i = 1; i < cycle->length; i++) {
    if (cycle->members[i].rank < cycle->members[lowest].rank) lowest = i;
  }
  text_append(text, "ranks wait for each other in calls that do not match");
  for (int i = 0; i < cycle->length && i < MOST_CYCLE_MEMBERS; i++) {
    const int rank = cycle->members[(lowest + i) % cycle->length].rank;
    text_append(text, "%s rank %d is ", i == 0 ? ":" : ";", rank);
    word_wait(scene, rank, text);
  }
  if (cycle->length > MOST_CYCLE_MEMBERS)
    text_append(text, "; and so on, in a cycle of %d ranks", cycle->length);
}

static void state_of(const struct scene *scene, int rank, char chars[ERROR_TEXT_BYTES]) {
  chars[0] = '\0';
  word_state(scene, rank, &(struct text){chars, ERROR_TEXT_BYTES, 0});
}

static void warn_of_like(const struct scene *scene, int rank, struct rank_set *shown) {
  char state[ERROR_TEXT_BYTES];
  state_of(scene, rank, state);
  struct rank_set alike = {0};
  for (int other = 0; other < scene->rank_count; other++) {
    if (rank_set_has(shown, other)) continue;
    char others[ERROR_TEXT_BYTES];
    state_of(scene, other, others);
    if (strcmp(others, state) == 0) rank_set_add(&alike, other);
  }
  *shown = rank_set_union(*shown, &alike);
  char chars[ERROR_TEXT_BYTES] = "";
  word_ranks(&alike, &(struct text)TEXT_IN(chars));
  WARN("  %s: %s", chars, state);
}

void warn_of_states(const struct scene *scene, const struct rank_set *first) {
  struct rank_set shown = {0};
  int lines = 0;
  for (int pass = 0; pass < 2; pass++) {
    for (int rank = 0; rank < scene->rank_count && lines < MOST_STATES; rank++) {
      if (rank_set_has(&shown, rank) || (pass == 0 && !rank_set_has(first, rank))) continue;
      warn_of_like(scene, rank, &shown);
      lines++;
    }
  }
  const int left = scene->rank_count - rank_set_size(&shown);
  if (left > 0) WARN("  partccl-info --status shows the other %d", left);
}

static void warn_of_trail(int rank, const char *verb, const struct trail *trail) {
  char chars[TRAIL_BYTES] = "";
  trail_describe(trail, &(struct text)TEXT_IN(chars));
  WARN("  calls that rank %d %s, latest first: %s", rank, verb, chars);
}

// The history has replays, but is only as new as a kernel's last wait. The log has all the rest.
static void warn_of_calls_of(const struct scene *scene, int rank) {
  struct trail started;
  struct trail issued;
  trail_of_history(&scene->ranks[rank].history, scene->first_number, &started);
  trail_of_log(&scene->ranks[rank].log, &issued);
  if (started.count > 0) warn_of_trail(rank, "was seen to start", &started);
  const bool adds_nothing =
      started.count > 0 && started.count >= issued.count &&
      memcmp(started.calls, issued.calls, issued.count * sizeof *issued.calls) == 0;
  if (!adds_nothing) warn_of_trail(rank, "issued", &issued);
  trail_of_log(&scene->ranks[rank].replays, &issued);
  if (issued.count > 0) warn_of_trail(rank, "was seen to replay, in samples", &issued);
}

void warn_of_recent_calls(const struct scene *scene, int rank, int culprit) {
  warn_of_calls_of(scene, rank);
  if (culprit != rank && culprit >= 0 && culprit < scene->rank_count)
    warn_of_calls_of(scene, culprit);
}
