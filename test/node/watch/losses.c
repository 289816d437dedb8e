// A rank's error after a peer's death, on a device that has failed or hangs, as under MPS.
#include <string.h>

#include "coll/watch/issues.h"
#include "comm/comm.h"
#include "model.h"

enum { RANKS = 3, DEAD = 2, ROUNDS_IN_TIME = 1750 / SERVICE_ROUND_MILLISECONDS };

enum call { NO_CALL, COLLECTIVE, SMALL_RECV, LARGE_RECV, SMALL_SEND, WITH_SURVIVOR };

struct scenario {
  enum call own;
  enum call theirs;  // its counterpart
  ncclResult_t event;
  ncclResult_t expected;
  bool is_captured;
};

static ncclResult_t event_state;

static ncclResult_t query_event(const struct device *device, struct event *event) {
  (void)device;
  (void)event;
  return event_state;
}

static void issue(struct seat *seat, enum call call, bool is_captured) {
  if (call == NO_CALL) return;
  const bool is_own = seat->rank != DEAD;
  const int own_peer = call == WITH_SURVIVOR ? 1 : DEAD;
  const struct message message = {NULL, call == SMALL_RECV || call == SMALL_SEND ? 8 : 1 << 30,
                                  is_own ? own_peer : 0, (call == SMALL_SEND) == is_own};
  issues_log(&(struct task){.seat = seat,
                            .messages = call == COLLECTIVE ? NULL : &message,
                            .message_count = 1,
                            .schedule.plan.signature.count = 1,
                            .queue.capture = is_captured,
                            .length = 1});
}

static ncclResult_t poll_after_death(ncclComm_t comm) {
  struct shared_board *board = &comm->seat->crew->transport.board;
  patrol_give_up(&board->watch);
  board_mark_departure(board, DEAD, RANK_DIED);
  ncclResult_t state = ncclSuccess;
  for (int round = 0; round < ROUNDS_IN_TIME && state == ncclSuccess; round++) {
    board->inspect(board, board->inspection, false);
    CHECK(ncclCommGetAsyncError(comm, &state) == ncclSuccess);
  }
  CHECK(state == ncclSuccess || strstr(ncclGetLastError(comm), "rank 2 has died"));
  return state;
}

static void end_all(const ncclComm_t *comms) {
  for (int rank = 0; rank < RANKS; rank++) CHECK(ncclCommDestroy(comms[rank]) == ncclSuccess);
}

static void play(struct scenario scenario, int line) {
  static const struct stream_operations streams = {.query_event = query_event};
  static const struct backend backend = {.streams = &streams};
  static const struct device device = {.backend = &backend};
  ncclComm_t comms[RANKS];
  CHECK(ncclCommInitAll(comms, RANKS, (int[RANKS]){0}) == ncclSuccess);
  struct seat *seat = comms[0]->seat;
  const struct order real_order = seat->order;
  seat->order = (struct order){&device, .done = (struct event *)&event_state};
  event_state = scenario.event;
  issue(seat, scenario.own, scenario.is_captured);
  issue(comms[DEAD]->seat, scenario.theirs, scenario.is_captured);
  check(poll_after_death(comms[0]) == scenario.expected, "another result", __FILE_NAME__, line);
  const char *log = take_log();
  CHECK((strstr(log, "calls that rank 2 issued") != NULL) == (scenario.expected != ncclSuccess));
  seat->order = real_order;
  end_all(comms);
}

#define PLAY(own, theirs, event, expected, is_captured) \
  play((struct scenario){own, theirs, event, expected, is_captured}, __LINE__)

static void a_failed_launch_is_put_down_to_the_death(void) {
  ncclComm_t comms[RANKS];
  CHECK(ncclCommInitAll(comms, RANKS, (int[RANKS]){0}) == ncclSuccess);
  crew_withdraw(comms[0]->seat, FAIL(ncclUnhandledCudaError, "the launch failed"));
  CHECK(poll_after_death(comms[0]) == ncclRemoteError);
  board_mark_loss(&comms[1]->seat->crew->transport.board, 1, 0);
  CHECK(poll_after_death(comms[1]) == ncclRemoteError);
  CHECK(strstr(ncclGetLastError(comms[1]), "the launch failed"));
  end_all(comms);
}

void test_losses(void) {
  // What the dead rank never issued.
  PLAY(COLLECTIVE, NO_CALL, ncclInProgress, ncclRemoteError, false);
  PLAY(SMALL_RECV, NO_CALL, ncclInProgress, ncclRemoteError, false);
  // What it issued, and cannot have finished.
  PLAY(COLLECTIVE, COLLECTIVE, ncclInProgress, ncclRemoteError, false);
  PLAY(COLLECTIVE, COLLECTIVE, ncclInProgress, ncclRemoteError, true);
  PLAY(LARGE_RECV, LARGE_RECV, ncclInProgress, ncclRemoteError, false);
  PLAY(SMALL_RECV, SMALL_RECV, ncclUnhandledCudaError, ncclRemoteError, false);
  // It finished its work and left.
  PLAY(COLLECTIVE, COLLECTIVE, ncclSuccess, ncclSuccess, false);
  PLAY(SMALL_RECV, SMALL_RECV, ncclInProgress, ncclSuccess, false);
  PLAY(SMALL_RECV, SMALL_RECV, ncclInProgress, ncclSuccess, true);
  PLAY(SMALL_SEND, NO_CALL, ncclInProgress, ncclSuccess, false);
  PLAY(WITH_SURVIVOR, NO_CALL, ncclInProgress, ncclSuccess, false);
  a_failed_launch_is_put_down_to_the_death();
}
