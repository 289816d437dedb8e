// A communicator whose watches are the library's, and whose kernels, clock and scheduling are the
// test's. Each rank is a process of its own.
#ifndef PARTCCL_TEST_WATCH_MODEL_H
#define PARTCCL_TEST_WATCH_MODEL_H

#include <stdio.h>
#include <stdlib.h>

#include "coll/task.h"

enum { MOST_LANES = 4, MOST_LAUNCHES = 96, SMALL_BYTES = 400, LARGE_BYTES = 1 << 20 };

#ifdef PARTCCL_SANITIZED
enum { PROGRAMS = 60, MANY_RANKS = 16 };
#else
enum { PROGRAMS = 2000, MANY_RANKS = MAX_RANKS };
#endif

static inline void check(bool holds, const char *text, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s\n", file, line, text);
  abort();
}

#define CHECK(condition) check(condition, #condition, __FILE_NAME__, __LINE__)

// Fused collectives, or else messages with at most one for each peer and direction.
struct model_launch {
  int collectives;
  uint64_t count;
  int lanes;
  struct message messages[MOST_LANES];
};

enum lane_phase { LANE_UNSTARTED, LANE_POLLS, LANE_OWES_NOTE, LANE_ENDED };

struct model_rank {
  struct crew crew;
  struct seat seat;
  struct model_launch program[MOST_LAUNCHES];
  int length;
  int issued;
  int next;  // the launch that runs, or starts next
  bool is_running;
  enum lane_phase phases[MOST_LANES];
  int absentee;
  uint32_t collectives;            // started
  uint32_t started[MAX_RANKS][2];  // messages, by peer. Index 1 sends
  uint32_t delivered[MAX_RANKS];   // to each peer
  struct history history;
  uint32_t history_served;
};

struct model {
  int rank_count;
  bool takes_turns;
  uint32_t first_number;
  struct bulletin *bulletin;
  struct board *board;
  struct model_rank ranks[];
};

struct model *model_create(int rank_count, const struct config *config, uint32_t first_number);
void model_free(struct model *model);
void model_add_collectives(struct model *model, int rank, int fused, uint64_t count);
void model_add_message(struct model *model, int rank, struct message message);
// To the rank's last launch, unless that has no room for it or is of collectives.
void model_join_message(struct model *model, int rank, struct message message);

// The host issues its next launch.
void model_issue(struct model *model, int rank);
// One step of the rank's stream: a start, a poll of one lane, its note, or an end. True if the
// rank has advanced.
bool model_step(struct model *model, int rank, int lane);
// Steps all lanes of the ranks from `first` to before `end`, until none advances.
void model_settle(struct model *model, int first, int end);
void model_look(struct model *model, int rank);
void model_pass_time(int64_t microseconds);
// A round in which only these ranks' streams run, and the processes of the first `watched`.
void model_round(struct model *model, int first, int end, int watched);

// What the library has logged since the last call.
const char *take_log(void);

void test_random_programs(long count);
void test_reports(void);
void test_losses(void);

#endif
