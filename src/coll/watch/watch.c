#include "coll/watch/watch.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "coll/crew.h"
#include "coll/watch/losses.h"
#include "coll/watch/wording.h"
#include "core/clock.h"
#include "core/log.h"

// Kernels get the first chance to report a death, as they know which calls can still end.
enum { LOOKS_BEFORE_LOSS = 3, LOOKS_BEFORE_HUNG = 5 };
enum { HISTORY_PATIENCE_MICROSECONDS = 1000000 };

struct look {
  const struct shared_board *board;
  struct watch *watch;
  struct rank_set own;
  int64_t now;
  // Of those of its ranks that are held up.
  int64_t longest_wait;
  bool waits_in_kernel;
  bool waits_in_messages;
  struct scene *scene;
};

static struct standing standing_of(const struct shared_board *board, int rank) {
  return bulletin_standing(&board->bulletin->ranks[rank]);
}

// Taken only when some rank has waited for long. Without memory, a later look does the work.
static const struct scene *scene_of(struct look *look) {
  if (!look->scene)
    look->scene = scene_take(look->board->bulletin, look->board->on_host, look->now);
  return look->scene;
}

static bool waits_for_pairs(const struct standing *standing) {
  return standing->way == IN_MESSAGES || standing->way == IN_COPIES;
}

static void post_standings(struct look *look) {
  const struct shared_board *board = look->board;
  const uint32_t last_round = look->watch->round;
  FOR_EACH_RANK_IN(rank, &look->own) {
    const struct standing before = standing_of(board, rank);
    const struct standing sight = standing_sight(board->bulletin, board->on_host, rank, last_round);
    const struct standing standing =
        standing_follow(&before, sight, round_advance(board->on_host), look->now);
    bulletin_post_standing(&board->bulletin->ranks[rank], &standing);
    if (!standing_is_held_up(&standing)) continue;
    if (standing.waited > look->longest_wait) look->longest_wait = standing.waited;
    look->waits_in_kernel |= standing_waits_in_kernel(&standing);
    look->waits_in_messages |= waits_for_pairs(&standing);
  }
  look->watch->round = round_advance(board->on_host);
  // One request a round serves all processes.
  uint32_t *request = &board->on_host->history_request;
  if (look->waits_in_kernel &&
      !round_is_recent(board->on_host, BULLETIN_READ(*request), last_round + 1))
    BULLETIN_WRITE(*request, look->watch->round);
}

int watch_find_dead(const struct shared_board *board) {
  for (int rank = 0; rank < board->site->rank_count; rank++) {
    if (board_presence(board, rank) == RANK_DIED) return rank;
  }
  return -1;
}

static void look_for_losses(const struct look *look) {
  const struct shared_board *board = look->board;
  if (watch_find_dead(board) < 0) return;
  if (look->watch->looks_after_death < LOOKS_BEFORE_HUNG) look->watch->looks_after_death++;
  if (look->watch->looks_after_death < LOOKS_BEFORE_LOSS) return;
  for (int dead = 0; dead < board->site->rank_count; dead++) {
    if (board_presence(board, dead) != RANK_DIED) continue;
    FOR_EACH_RANK_IN(rank, &look->own) {
      if (board_presence(board, rank) == RANK_PRESENT && !board_has_failed(board) &&
          losses_outran(board->bulletin, rank, dead)) {
        board_mark_loss(board, rank, dead);
      }
    }
  }
}

static int find_cause_of_hang(const struct seat *seat) {
  const struct crew *crew = seat->crew;
  const struct shared_board *board = &crew->transport.board;
  if (crew->watch.looks_after_death < LOOKS_BEFORE_HUNG ||
      standing_of(board, seat->rank).way >= IN_COPIES) {
    return -1;
  }
  struct issue_log log;
  bulletin_copy(&log, &board->bulletin->ranks[seat->rank].log, sizeof log);
  for (int rank = 0; rank < crew->shape.rank_count; rank++) {
    if (board_presence(board, rank) == RANK_DIED &&
        losses_needs_company(&log, rank, plan_most_ring_bytes(&crew->shape, &crew->scratch))) {
      return rank;
    }
  }
  return -1;
}

void watch_check_device(struct seat *seat) {
  const struct shared_board *board = &seat->crew->transport.board;
  if (seat->crew->watch.looks_after_death == 0 || board_has_failed(board)) return;
  const ncclResult_t state = order_poll(&seat->order);
  if (state == ncclSuccess) return;
  const int dead = state == ncclInProgress ? find_cause_of_hang(seat) : watch_find_dead(board);
  if (dead >= 0) board_mark_loss(board, seat->rank, dead);
}

static void drop_suspicion(const struct look *look) {
  if (look->watch->suspicion.length > 0) board_prop_gates(look->board, false);
  look->watch->suspicion.length = 0;
}

static void fail(const struct look *look, ncclResult_t result, const struct rank_set *culprits,
                 const char *cause) {
  if (!board_mark_verdict(look->board, result, culprits, cause)) return;
  WARN("%s", cause);
  warn_of_states(look->scene, culprits);
}

static void weigh_suspicion(const struct look *look) {
  const struct cycle *cycle = &look->watch->suspicion;
  const enum proof proof = deadlock_prove(look->scene, cycle, look->watch->suspicion_round);
  if (proof == PROOF_FAILED) drop_suspicion(look);
  if (proof != PROOF_COMPLETE) return;
  struct rank_set members = {0};
  for (int i = 0; i < cycle->length; i++) rank_set_add(&members, cycle->members[i].rank);
  char cause[ERROR_TEXT_BYTES] = "";
  word_deadlock(look->scene, cycle, &(struct text)TEXT_IN(cause));
  fail(look, ncclInvalidUsage, &members, cause);
}

// Every cycle has a rank that waits in messages or copies, whose process looks for it.
static void look_for_deadlock(struct look *look) {
  struct watch *watch = look->watch;
  if ((!look->waits_in_messages && watch->suspicion.length == 0) || !scene_of(look)) return;
  if (watch->suspicion.length > 0) weigh_suspicion(look);
  FOR_EACH_RANK_IN(rank, &look->own) {
    if (watch->suspicion.length == 0 && waits_for_pairs(&look->scene->ranks[rank].standing) &&
        deadlock_suspect(look->scene, rank, &watch->suspicion)) {
      watch->suspicion_round = round_advance(look->board->on_host);
    }
  }
  // Only a kernel that polls can tell that nothing has arrived.
  if (watch->suspicion.length > 0) board_prop_gates(look->board, true);
}

// The first of its ranks that has been stalled for so long, or -1.
static int find_stalled(struct look *look, int64_t microseconds) {
  if (microseconds == 0 || look->longest_wait < microseconds || !scene_of(look)) return -1;
  FOR_EACH_RANK_IN(rank, &look->own) {
    const struct standing *standing = &look->scene->ranks[rank].standing;
    if (!standing_waits(standing)) continue;
    const bool lacks_histories =
        standing_waits_in_kernel(standing) && !scene_has_histories_for(look->scene, rank);
    const int64_t grace =
        lacks_histories ? HISTORY_PATIENCE_MICROSECONDS : scene_time_for_data(look->scene, rank);
    if (standing->waited - microseconds >= grace) return rank;
  }
  return -1;
}

static void enforce_limit(struct look *look) {
  const int rank = find_stalled(look, look->watch->limit_microseconds);
  if (rank < 0) return;
  char cause[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(cause);
  text_append(&text, "a call has run out of time (PARTCCL_CALL_TIMEOUT_MS): ");
  word_stall(look->scene, rank, &text);
  const struct rank_set awaited = scene_awaited(look->scene, rank);
  fail(look, ncclTimeout, &awaited, cause);
}

static uint64_t name_stall(const struct standing *standing, int rank) {
  return ((uint64_t)standing->since_round << 32) | (uint32_t)rank;
}

static int rank_in(uint64_t stall) {
  return (int)(stall % MAX_RANKS);
}

static bool stall_lasts(const struct shared_board *board, uint64_t stall) {
  if (stall == 0 || board_presence(board, rank_in(stall)) != RANK_PRESENT) return false;
  const struct standing standing = standing_of(board, rank_in(stall));
  return standing.way != NOT_WAITING && name_stall(&standing, rank_in(stall)) == stall;
}

static void tell(const struct look *look, int rank) {
  char chars[ERROR_TEXT_BYTES] = "";
  word_stall(look->scene, rank, &(struct text)TEXT_IN(chars));
  WARN("a call stalls: %s", chars);
  look->watch->told = name_stall(&look->scene->ranks[rank].standing, rank);
  look->watch->told_waited = look->scene->ranks[rank].standing.waited;
}

static void tell_of_end(const struct shared_board *board, struct watch *watch) {
  WARN("the stall has ended: rank %d of communicator %016" PRIx64 " has gone on after %.1f s",
       rank_in(watch->told), BULLETIN_READ(board->bulletin->hash),
       (double)watch->told_waited / 1e6);
}

static void follow_told(const struct shared_board *board, struct watch *watch) {
  if (watch->told == 0) return;
  const int rank = rank_in(watch->told);
  if (stall_lasts(board, watch->told)) {
    watch->told_waited = standing_of(board, rank).waited;
    watch->alarm_seen = BULLETIN_READ(board->bulletin->alarm);
    return;
  }
  const enum presence presence = board_presence(board, rank);
  if (!board_has_failed(board) && (presence == RANK_PRESENT || presence == RANK_DESTROYED))
    tell_of_end(board, watch);
  watch->told = 0;
}

// Every process writes one line. The first whose own rank is stalled adds the details.
static void look_for_stall(struct look *look) {
  struct watch *watch = look->watch;
  if (watch->warning_microseconds == 0 || watch->told != 0) return;
  uint64_t *shared_alarm = &look->board->bulletin->alarm;
  uint64_t alarm = BULLETIN_READ(*shared_alarm);
  const int rank = find_stalled(look, watch->warning_microseconds);
  if (rank >= 0) {
    tell(look, rank);
    if (!stall_lasts(look->board, alarm) &&
        __atomic_compare_exchange_n(shared_alarm, &alarm, watch->told, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST)) {
      const struct rank_set awaited = scene_awaited(look->scene, rank);
      warn_of_states(look->scene, &awaited);
      warn_of_recent_calls(look->scene, rank, rank_set_next(&awaited, 0));
    }
  } else if (look->longest_wait == 0 && alarm != watch->alarm_seen &&
             stall_lasts(look->board, alarm) && scene_of(look) &&
             standing_waits(&look->scene->ranks[rank_in(alarm)].standing)) {
    tell(look, rank_in(alarm));
  }
  if (watch->told != 0) watch->alarm_seen = BULLETIN_READ(*shared_alarm);
}

static struct rank_set own_ranks(const struct site *site) {
  struct rank_set own = {0};
  for (int rank = 0; rank < site->rank_count; rank++) {
    if (site->ranks[rank].process == site->process) rank_set_add(&own, rank);
  }
  return own;
}

static void inspect(const struct shared_board *board, void *context, bool is_closing) {
  struct look look = {board, context, own_ranks(board->site), clock_microseconds(),
                      .longest_wait = 0};
  if (!is_closing) post_standings(&look);
  follow_told(board, look.watch);
  if (is_closing) return;
  log_set_device(board->site->device->ordinal);
  look_for_losses(&look);
  if (!board_has_failed(board)) look_for_deadlock(&look);
  if (!board_has_failed(board)) enforce_limit(&look);
  if (!board_has_failed(board)) look_for_stall(&look);
  free(look.scene);
}

static void introduce(const struct seat *seat) {
  const struct shared_board *board = &seat->crew->transport.board;
  const struct device *device = seat->device;
  __attribute__((aligned(8))) struct identity identity = {
      getpid(), board->site->process, device->backend->kind, device->ordinal, ""};
  memcpy(identity.bus_id, device->bus_id, sizeof identity.bus_id);
  bulletin_copy(&board->bulletin->ranks[seat->rank].identity, &identity, sizeof identity);
}

static void begin(struct crew *crew, const struct config *config, uint64_t hash) {
  struct shared_board *board = &crew->transport.board;
  BULLETIN_WRITE(board->bulletin->hash, hash);
  BULLETIN_WRITE(board->bulletin->rank_count, board->site->rank_count);
  BULLETIN_WRITE(board->bulletin->first_number, (uint32_t)board->site->first_epoch);
  __atomic_store_n(&board->bulletin->magic, BULLETIN_MAGIC, __ATOMIC_RELEASE);
  const struct rank_set own = own_ranks(board->site);
  FOR_EACH_RANK_IN(rank, &own) {
    bulletin_post_standing(&board->bulletin->ranks[rank],
                           &(struct standing){.seen_at = clock_microseconds()});
  }
  crew->watch.warning_microseconds = config->stall_warning_milliseconds * INT64_C(1000);
  crew->watch.limit_microseconds = config->call_timeout_milliseconds * INT64_C(1000);
  crew->watch.round = round_advance(board->on_host);
  board->inspection = &crew->watch;
  board->inspect = inspect;
}

void watch_start(struct seat *seat, const struct config *config, uint64_t hash) {
  introduce(seat);
  pthread_mutex_lock(&seat->crew->mutex);
  if (!seat->crew->transport.board.inspect) begin(seat->crew, config, hash);
  pthread_mutex_unlock(&seat->crew->mutex);
}
