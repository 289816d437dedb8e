// What the watch says, and when.
#include <stdio.h>
#include <string.h>

#include "model.h"
#include "transport/waits.h"

enum { ROUNDS_A_SECOND = 1000 / SERVICE_ROUND_MILLISECONDS };

static void check_says(const char *log, const char *words, int times, int line) {
  for (const char *at = strstr(log, words); at; at = strstr(at + 1, words)) times--;
  check(times == 0, log, __FILE_NAME__, line);
}

#define CHECK_SAYS(log, words, times) check_says(log, words, times, __LINE__)

static const char *run_for(struct model *model, int seconds, int running, int watched) {
  for (int i = 0; i < seconds * ROUNDS_A_SECOND; i++) model_round(model, 0, running, watched);
  return take_log();
}

static void add_collectives_to_all(struct model *model, int fused, uint64_t count) {
  for (int rank = 0; rank < model->rank_count; rank++)
    model_add_collectives(model, rank, fused, count);
}

static void one_page_serves_many_ranks(int ranks, bool takes_turns) {
  struct model *model =
      model_create(ranks, &(struct config){.stall_warning_milliseconds = 2000}, 7);
  model->takes_turns = takes_turns;
  add_collectives_to_all(model, 3, 5);
  model_settle(model, 0, ranks);
  add_collectives_to_all(model, 1, 100);
  model_issue(model, ranks - 3);
  // The last is stopped, the one before has issued nothing, and the third last is queued.
  CHECK_SAYS(run_for(model, 2, ranks - 3, ranks - 1), "WARN", 0);
  const char *log = run_for(model, 1, ranks - 3, ranks - 1);
  char words[ERROR_TEXT_BYTES];
  snprintf(words, sizeof words,
           "in #4 AllReduce(100 x float32, sum), and ranks %d-%d have not arrived", ranks - 3,
           ranks - 1);
  CHECK_SAYS(log, words, ranks - 1);
  snprintf(words, sizeof words, "  ranks 0-%d: waiting in #4 AllReduce", ranks - 4);
  CHECK_SAYS(log, words, 1);
  snprintf(words, sizeof words, "  rank %d: process stopped; last call #3 AllReduce(5 x",
           ranks - 1);
  CHECK_SAYS(log, words, 1);
  snprintf(words, sizeof words,
           "  rank %d: not waiting; last call #3 AllReduce(5 x float32, sum)\n", ranks - 2);
  CHECK_SAYS(log, words, 1);
  CHECK_SAYS(log, "queued behind other work", ranks);
  CHECK_SAYS(log, "latest first: #4 AllReduce(100 x float32, sum); #1-3 AllReduce(5 x", 2);
  CHECK_SAYS(log, "WARN", ranks - 1 + 4 + 3);
  CHECK_SAYS(run_for(model, 1, ranks - 3, ranks - 1), "WARN", 0);
  log = run_for(model, 2, ranks, ranks - 1);
  CHECK_SAYS(log, "the stall has ended", ranks - 1);
  CHECK_SAYS(log, "WARN", ranks - 1);
  CHECK(!model->board->failed);
  model_free(model);
}

static void the_stalled_call_may_lie_within_a_fused_launch(void) {
  struct model *model =
      model_create(2, &(struct config){.call_timeout_milliseconds = 1000}, UINT32_MAX);
  model_add_collectives(model, 0, 5, 9);
  model_add_collectives(model, 1, 2, 9);
  run_for(model, 2, 2, 2);
  CHECK(model->board->failed && model->bulletin->verdict == ncclTimeout);
  CHECK_SAYS(model->bulletin->cause, "in #3 AllReduce(9 x float32, sum), and rank 1 has not", 1);
  model_free(model);
}

static void calls_that_advance_or_are_queued_do_not_stall(void) {
  const struct config config = {.stall_warning_milliseconds = 1000,
                                .call_timeout_milliseconds = 1000};
  struct model *model = model_create(2, &config, 0);
  for (int i = 0; i < 8; i++) add_collectives_to_all(model, 1, 1);
  model_issue(model, 0);
  CHECK_SAYS(run_for(model, 3, 0, 2), "WARN", 0);
  for (int round = 0; round < 16; round++) {
    model_round(model, 0, 1, 2);
    if (round % 2 == 1) model_settle(model, 1, 2);
  }
  CHECK_SAYS(take_log(), "WARN", 0);
  model_free(model);
}

static void a_large_call_that_all_have_started_gets_time_for_its_data(void) {
  struct model *model = model_create(2, &(struct config){.stall_warning_milliseconds = 1000}, 0);
  add_collectives_to_all(model, 1, 100000000);
  model_settle(model, 0, 1);
  model_step(model, 1, 0);
  for (int round = 1; round <= 6 * ROUNDS_A_SECOND; round++) {
    model->ranks[0].phases[0] = LANE_OWES_NOTE;
    model_step(model, 0, 0);
    model_round(model, 0, 0, 2);
    if (round == 5 * ROUNDS_A_SECOND) CHECK_SAYS(take_log(), "WARN", 0);
  }
  CHECK_SAYS(take_log(), "though all ranks have started it", 2);
  model_free(model);
}

static void time_in_which_the_process_was_stopped_does_not_count(void) {
  struct model *model = model_create(2, &(struct config){.call_timeout_milliseconds = 3000}, 0);
  add_collectives_to_all(model, 1, 1);
  run_for(model, 1, 1, 2);
  model_pass_time(60000000);
  run_for(model, 1, 1, 2);
  CHECK(!model->board->failed);
  model_free(model);
}

static void a_wait_on_the_host_is_named(void) {
  struct model *model = model_create(4, &(struct config){.call_timeout_milliseconds = 500}, 0);
  for (int round = 0; round < ROUNDS_A_SECOND; round++) {
    for (int peer = 1; peer < 4; peer += 2)
      waits_note_on_host(&model->ranks[0].crew.transport.board, 0, peer, "registering a window", 1);
    model_round(model, 0, 0, 4);
  }
  CHECK_SAYS(take_log(), "for ranks 1, 3 while registering a window. Rank 1: not waiting; no call",
             1);
  CHECK(model->bulletin->verdict == ncclTimeout);
  model_free(model);
}

static void face_each_other(struct model *model) {
  for (int rank = 0; rank < 2; rank++)
    model_add_message(model, rank, (struct message){NULL, SMALL_BYTES, 1 - rank, false});
}

static void a_stopped_or_unordered_rank_proves_nothing(void) {
  struct model *model = model_create(2, &(struct config){0}, 0);
  face_each_other(model);
  model_round(model, 0, 2, 2);
  model_round(model, 0, 2, 2);
  CHECK_SAYS(run_for(model, 3, 2, 1), "WARN", 0);
  CHECK(model->board->gates_stay_open == 0);
  model->bulletin->ranks[1].log.captured = CAPTURED_UNORDERED;
  CHECK_SAYS(run_for(model, 3, 2, 2), "WARN", 0);
  model->bulletin->ranks[1].log.captured = 0;
  CHECK_SAYS(run_for(model, 1, 2, 2),
             "rank 0 is in Recv(400 bytes) from rank 1; rank 1 is in Recv(400 bytes) from rank 0",
             1);
  model_free(model);
}

// The Send's block may not have found room on the GPU yet.
static void a_lane_that_has_not_run_yet_is_no_deadlock(void) {
  struct model *model = model_create(2, &(struct config){0}, 0);
  face_each_other(model);
  model_join_message(model, 1, (struct message){NULL, SMALL_BYTES, 0, true});
  for (int round = 0; round < 3 * ROUNDS_A_SECOND; round++) {
    for (int step = 0; step < 3; step++) model_step(model, 1, 0);
    model_round(model, 0, 1, 2);
  }
  CHECK_SAYS(take_log(), "WARN", 0);
  model_free(model);
}

void test_reports(void) {
  one_page_serves_many_ranks(8, false);
  one_page_serves_many_ranks(8, true);
  one_page_serves_many_ranks(MANY_RANKS, false);
  the_stalled_call_may_lie_within_a_fused_launch();
  calls_that_advance_or_are_queued_do_not_stall();
  a_large_call_that_all_have_started_gets_time_for_its_data();
  time_in_which_the_process_was_stopped_does_not_count();
  a_wait_on_the_host_is_named();
  a_stopped_or_unordered_rank_proves_nothing();
  a_lane_that_has_not_run_yet_is_no_deadlock();
}
