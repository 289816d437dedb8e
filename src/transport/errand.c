#include "transport/errand.h"

#include <errno.h>
#include <poll.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/fork.h"
#include "transport/waits.h"

enum {
  // Longer than a running peer takes, so that a sibling's abort fails only a wait that is stuck.
  BOARD_LOOK_MILLISECONDS = 200,
  // A dead process's socket closes before the board shows its death.
  OBITUARY_PATIENCE_MICROSECONDS = 2000000,
  RETRY_MILLISECONDS = 1,
  NO_RANK = -1,
};

static int find_rank(const struct shared_board *board, int process, enum presence presence) {
  for (int rank = 0; rank < board->site->rank_count; rank++) {
    if (board->site->ranks[rank].process == process && board_presence(board, rank) == presence)
      return rank;
  }
  return NO_RANK;
}

bool process_has_left(const struct shared_board *board, int process) {
  return find_rank(board, process, RANK_PRESENT) == NO_RANK;
}

static int find_halted_sibling(const struct shared_board *board) {
  const int aborted = find_rank(board, board->site->process, RANK_ABORTED);
  return aborted != NO_RANK ? aborted : find_rank(board, board->site->process, RANK_REVOKED);
}

static bool calls_are_over(const struct shared_board *board) {
  return process_has_left(board, board->site->process) || board_has_failed(board);
}

static bool is_in_vain(const struct shared_board *board, int process) {
  return calls_are_over(board) || process_has_left(board, process) ||
         find_halted_sibling(board) != NO_RANK;
}

// A group may have many more errands after the one that an abort has ended.
static int milliseconds_between_looks(const struct errand *errand) {
  if (!errand->board) return LOOKOUT_MICROSECONDS / 1000;
  return calls_are_over(errand->board) ? 0 : BOARD_LOOK_MILLISECONDS;
}

static bool goes_on(struct errand *errand) {
  if (errand->activity) {
    waits_note_on_host(errand->board, errand->waiter,
                       site_lowest_rank(errand->site, errand->process), errand->activity,
                       errand->start);
  }
  errand->called_off = lookout_ask(errand->lookout);
  if (errand->called_off != ncclSuccess ||
      (errand->board && is_in_vain(errand->board, errand->process))) {
    errand->error = ECANCELED;
  } else if (errand->deadline != 0 && clock_microseconds() > errand->deadline) {
    errand->error = ETIMEDOUT;
  }
  return errand->error == 0;
}

void errand_start(struct errand *errand, const struct parcel *request) {
  errand->start = clock_microseconds();
  while ((errand->connection = courier_request(&errand->site->couriers[errand->process], request)) <
         0) {
    if (errno != EAGAIN) errand->error = errno;
    if (errand->error != 0 || !goes_on(errand)) return;
    poll(NULL, 0, RETRY_MILLISECONDS);
  }
}

bool errand_await(struct errand *errand, struct parcel *reply) {
  *reply = PARCEL();
  while (errand->error == 0 &&
         !courier_await_reply(errand->connection, milliseconds_between_looks(errand), reply)) {
    if (errno == EAGAIN) {
      goes_on(errand);
    } else {
      errand->error = errno;
    }
  }
  if (reply->lost_descriptor) errand->error = EMFILE;
  errand_drop(errand);
  return errand->error == 0;
}

void errand_drop(struct errand *errand) {
  descriptor_close(errand->connection);
  errand->connection = -1;
}

static bool was_cut_off(const struct errand *errand) {
  return errand->error == ECONNREFUSED || errand->error == ECONNRESET;
}

static bool is_excused(const struct errand *errand) {
  const struct shared_board *board = errand->board;
  const int64_t deadline = clock_microseconds() + OBITUARY_PATIENCE_MICROSECONDS;
  while (was_cut_off(errand) && !is_in_vain(board, errand->process) &&
         clock_microseconds() < deadline) {
    poll(NULL, 0, RETRY_MILLISECONDS);
  }
  return process_has_left(board, errand->process);
}

static ncclResult_t explain_cancelling(const struct shared_board *board, const char *what) {
  const int halted = find_halted_sibling(board);
  if (halted == NO_RANK && board_has_failed(board))
    return FAIL(ncclRemoteError, "cannot %s, as the communicator has failed", what);
  return FAIL(ncclInvalidUsage, "cannot %s, as rank %d has been aborted or revoked", what,
              halted != NO_RANK ? halted : site_lowest_rank(board->site, board->site->process));
}

ncclResult_t errand_result(const struct errand *errand, const struct parcel *reply,
                           const char *what) {
  const bool was_refused = reply && reply->refusal[0] != '\0';
  if (errand->error == 0 && !was_refused) return ncclSuccess;
  TRY(errand->called_off);
  if (errand->board && is_excused(errand)) return ncclSuccess;
  const int rank = site_lowest_rank(errand->site, errand->process);
  if (was_refused) {
    return FAIL(ncclRemoteError, "cannot %s, as rank %d failed: %s", what, rank, reply->refusal);
  }
  if (errand->board && errand->error == ECANCELED) return explain_cancelling(errand->board, what);
  if (!was_cut_off(errand)) return FAIL_SYSTEM(errand->error, "cannot %s with rank %d", what, rank);
  return FAIL(ncclSystemError,
              "cannot %s, as rank %d does not answer. Its process must be alive, of the same user, "
              "in the same network namespace, and have descriptors and memory to spare",
              what, rank);
}
