// The stage, among transports that live in one process but take each other for separate ones; and
// the index of shared buffers.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/mapped.h"

enum { PROCESSES = 3, RANKS = 4, PART_BYTES = 2 << 20 };
static const int process_of_rank[RANKS] = {0, 1, 1, 2};

static struct device *device;
static struct mapped_transport *job[PROCESSES];

static void check(bool holds, const char *text, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, text);
  abort();
}
#define CHECK(condition) check(condition, #condition, __LINE__)
#define MUST(call) CHECK((call) == ncclSuccess)

static void describe(struct site *site, int own) {
  *site = (struct site){RANKS, PROCESSES, own, device, .stage_bytes = PART_BYTES};
  for (int rank = 0; rank < RANKS; rank++) {
    const int process = process_of_rank[rank];
    site->ranks[rank] = (struct site_rank){
        .process = process, .heap_bytes = PART_BYTES, .device = process == own ? device : NULL};
    site->couriers[process].name = ((uint64_t)getpid() * PROCESSES) + process;
  }
}

static void form(void) {
  for (int process = 0; process < PROCESSES; process++) {
    job[process] = calloc(1, sizeof *job[process]);
    if (!job[process]) abort();
    describe(&job[process]->site, process);
    MUST(mapped_offer(job[process]));
  }
  for (int process = 0; process < PROCESSES; process++)
    MUST(mapped_connect(job[process], (struct lookout){0}));
}

static void mark(int process, enum presence how) {
  for (int rank = 0; rank < RANKS; rank++) {
    if (process_of_rank[rank] == process) board_mark_departure(&job[process]->board, rank, how);
  }
}

static void leave(int process) {
  if (!job[process]) return;
  mark(process, RANK_DESTROYED);
  mapped_close(job[process]);
  free(job[process]);
  job[process] = NULL;
}

// The last word of a rank's part.
static int *word(int process, int rank) {
  return (int *)(job[process]->stage.base + ((size_t)(rank + 1) * PART_BYTES)) - 1;
}

static void *require(void *transport) {
  MUST(stage_require(transport, (struct lookout){0}));
  return NULL;
}

static void all_see_the_same_memory(void) {
  CHECK(!job[1]->stage.runs[1].base);
  pthread_t threads[2 * PROCESSES];
  for (int i = 0; i < 2 * PROCESSES; i++) {
    CHECK(pthread_create(&threads[i], NULL, require, job[i % PROCESSES]) == 0);
  }
  for (int i = 0; i < 2 * PROCESSES; i++) pthread_join(threads[i], NULL);
  for (int rank = 0; rank < RANKS; rank++) *word(rank % PROCESSES, rank) = rank + 1;
  for (int process = 0; process < PROCESSES; process++) {
    for (int rank = 0; rank < RANKS; rank++) CHECK(*word(process, rank) == rank + 1);
    CHECK(job[process]->stage.runs[1].bytes == (size_t)2 * PART_BYTES);
  }
}

static void data_outlasts_its_sender(void) {
  require(job[0]);
  *word(0, 0) = 7;
  *word(0, 3) = 8;
  leave(0);
  require(job[2]);
  CHECK(*word(2, 0) == 7 && *word(2, 3) == 8);
}

static void two_go_on_without_a_third(void) {
  leave(0);
  require(job[1]);
  *word(1, 0) = 6;
  *word(1, 2) = 7;
  require(job[2]);
  CHECK(*word(2, 2) == 7);
}

static void *mark_death_of_first(void *unused) {
  usleep(10000);
  mark(0, RANK_DIED);
  return unused;
}

static void *abort_second(void *unused) {
  mark(1, RANK_ABORTED);
  return unused;
}

static ncclResult_t require_of_a_silent_peer(void *(*meanwhile)(void *)) {
  service_stop(&job[0]->courier_thread);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, meanwhile, NULL) == 0);
  const ncclResult_t result = stage_require(job[1], (struct lookout){0});
  pthread_join(thread, NULL);
  courier_close(&job[0]->courier);
  return result;
}

static void a_death_ends_the_wait(void) {
  MUST(require_of_a_silent_peer(mark_death_of_first));
  *word(1, 0) = 1;
}

static void an_abort_ends_the_wait(void) {
  CHECK(require_of_a_silent_peer(abort_second) == ncclInvalidUsage);
}

static void a_lost_run_gets_no_stand_in(void) {
  leave(0);
  stage_note_loss(&job[1]->stage);
  CHECK(stage_require(job[1], (struct lookout){0}) == ncclSystemError);
}

static void a_release_starts_afresh(void) {
  require(job[0]);
  require(job[1]);
  const struct parcel stale = PARCEL(.kind = PARCEL_ASK_FOR_STAGE, .sender = 1);
  for (int process = 0; process < PROCESSES; process++) stage_release(job[process], 1);
  CHECK(stage_answer(job[0], &stale) != ncclSuccess);
  CHECK(!job[0]->stage.runs[0].base);
  for (int process = 0; process < PROCESSES; process++) MUST(stage_restore(job[process]));
  *word(2, 0) = 9;
  CHECK(*word(0, 0) == 9 && *word(1, 0) == 9);
}

static size_t draw(size_t limit) {
  static unsigned seed = 1;
  return rand_r(&seed) % limit;
}

static void ranges_agree_with_a_plain_search(void) {
  enum { SPACE = 1000, MOST_RANGES = 60, STEPS = 5000 };
  static char space[2 * SPACE];
  struct ranges ranges = {0};
  for (int step = 0; step < STEPS; step++) {
    if (draw(MOST_RANGES) < ranges.count) {
      ranges_remove(&ranges, draw(ranges.count));
    } else {
      CHECK(ranges_add(&ranges, (uintptr_t)&space[draw(SPACE)], 1 + draw(1 + draw(SPACE)), NULL));
    }
    const char *buffer = &space[draw(SPACE)];
    const size_t bytes = 1 + draw(SPACE / 10);
    const struct range *found = NULL;
    for (size_t i = ranges.count; i-- > 0;) {
      const struct range *range = &ranges.sorted[i];
      if (range->start > (uintptr_t)buffer || range->end < (uintptr_t)buffer + bytes) continue;
      found = ranges_next_around(&ranges, found, buffer, bytes);
      CHECK(found == range);
    }
    CHECK(!ranges_next_around(&ranges, found, buffer, bytes));
  }
  ranges_free(&ranges);
}

int main(void) {
  ranges_agree_with_a_plain_search();
  const struct config config = {.backend = BACKEND_CPU};
  uint64_t green_context = 0;
  MUST(device_open(&config, 0, &device, &green_context));
  void (*const tests[])(void) = {all_see_the_same_memory,   data_outlasts_its_sender,
                                 two_go_on_without_a_third, a_death_ends_the_wait,
                                 an_abort_ends_the_wait,    a_lost_run_gets_no_stand_in,
                                 a_release_starts_afresh};
  for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
    form();
    tests[i]();
    for (int process = 0; process < PROCESSES; process++) leave(process);
  }
  return 0;
}
