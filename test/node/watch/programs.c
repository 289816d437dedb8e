// Random programs under random schedules. A deadlock is reported only where one is, and always
// where messages go one at a time.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

enum { MOST_RANKS = 5, OPERATIONS = 24, PHASES = 40, STEPS_A_PHASE = 60 };
enum { ROUNDS_IN_TWO_SECONDS = 2000 / SERVICE_ROUND_MILLISECONDS };

static uint64_t state;

static unsigned below(unsigned limit) {
  state = (state * UINT64_C(6364136223846793005)) + UINT64_C(1442695040888963407);
  return (state >> 33) % limit;
}

static void write_programs(struct model *model, bool groups) {
  for (int i = 0; i < OPERATIONS; i++) {
    const int sender = (int)below(model->rank_count);
    const int receiver = (sender + 1 + (int)below(model->rank_count - 1)) % model->rank_count;
    const uint64_t bytes = below(2) ? SMALL_BYTES : LARGE_BYTES;
    if (below(5) == 0) {
      const int fused = 1 + (int)below(2);
      for (int rank = 0; rank < model->rank_count; rank++)
        model_add_collectives(model, rank, fused, 1 + i);
      continue;
    }
    (groups && below(2) ? model_join_message : model_add_message)(
        model, sender, (struct message){NULL, bytes, receiver, true});
    (groups && below(2) ? model_join_message : model_add_message)(
        model, receiver, (struct message){NULL, bytes, sender, false});
  }
}

// All calls still have their counterparts, so whoever cannot finish waits on a cycle.
static void swap_two_launches(struct model *model) {
  struct model_rank *own = &model->ranks[below(model->rank_count)];
  if (own->length < 2) return;
  struct model_launch *first = &own->program[below(own->length - 1)];
  const struct model_launch held = first[0];
  first[0] = first[1];
  first[1] = held;
}

static bool has_finished(const struct model *model) {
  for (int rank = 0; rank < model->rank_count; rank++) {
    if (model->ranks[rank].next < model->ranks[rank].length) return false;
  }
  return true;
}

// In each phase some lanes, hosts and watches are held up, and may stay so for many rounds.
static void run_wildly(struct model *model) {
  bool is_held[MOST_RANKS][MOST_LANES + 2] = {0};
  for (int phase = 0; phase < PHASES && !model->board->failed; phase++) {
    for (int changes = (int)below(4); changes > 0; changes--)
      is_held[below(model->rank_count)][below(MOST_LANES + 2)] = below(3) == 0;
    for (int step = 0; step < STEPS_A_PHASE && !model->board->failed; step++) {
      const int rank = (int)below(model->rank_count);
      const int actor = (int)below(MOST_LANES + 2);
      const struct model_rank *own = &model->ranks[rank];
      const int lanes = own->is_running ? own->program[own->next].lanes : 1;
      model_pass_time(SERVICE_ROUND_MILLISECONDS * 1000 / STEPS_A_PHASE);
      if (is_held[rank][actor < MOST_LANES ? actor % lanes : actor]) continue;
      if (actor < MOST_LANES) model_step(model, rank, actor);
      if (actor == MOST_LANES) model_issue(model, rank);
      if (actor > MOST_LANES) model_look(model, rank);
    }
  }
}

static bool try_program(uint64_t seed) {
  state = seed;
  struct model *model = model_create(2 + (int)below(MOST_RANKS - 1), &(struct config){0},
                                     below(2) ? 0 : UINT32_MAX - below(40));
  const bool groups = below(2);
  model->takes_turns = below(3) == 0;
  write_programs(model, groups);
  for (int swaps = (int)below(4); swaps > 0; swaps--) swap_two_launches(model);
  run_wildly(model);
  for (int i = 0; i < ROUNDS_IN_TWO_SECONDS && !model->board->failed; i++)
    model_round(model, 0, model->rank_count, model->rank_count);

  int places[MOST_RANKS] = {0};
  for (int rank = 0; rank < model->rank_count; rank++) places[rank] = model->ranks[rank].next;
  model_settle(model, 0, model->rank_count);
  const bool is_proven = model->board->failed;
  char context[ERROR_TEXT_BYTES];
  snprintf(context, sizeof context, "seed %llu is judged wrongly", (unsigned long long)seed);
  if (is_proven) {
    CHECK(model->bulletin->verdict == ncclInvalidUsage);
    CHECK(rank_set_size(&model->bulletin->culprits) >= 2);
    FOR_EACH_RANK_IN(rank, &model->bulletin->culprits) {
      const struct model_rank *own = &model->ranks[rank];
      check(own->is_running && own->next == places[rank], context, __FILE_NAME__, __LINE__);
    }
  } else {
    check(groups || has_finished(model), context, __FILE_NAME__, __LINE__);
  }
  CHECK((strstr(take_log(), "wait for each other") != NULL) == is_proven);
  model_free(model);
  return is_proven;
}

void test_random_programs(long count) {
  int proven = 0;
  for (long seed = 1; seed <= count; seed++) proven += try_program(seed);
  CHECK(proven > count / 10 && proven < count / 2);
}
