#include "model.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "coll/watch/issues.h"
#include "device/backends.h"

static int64_t now = 1000000000;
static char log_chars[1 << 18];
static struct text log_text = TEXT_IN(log_chars);

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming,misc-use-internal-linkage)
int __wrap_clock_gettime(clockid_t clock, struct timespec *time) {
  (void)clock;
  const int64_t microseconds = __atomic_load_n(&now, __ATOMIC_RELAXED);
  *time = (struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000};
  return 0;
}

void __wrap_log_output_line(const char *line) {
  text_append(&log_text, "%s\n", line);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming,misc-use-internal-linkage)

void model_pass_time(int64_t microseconds) {
  __atomic_fetch_add(&now, microseconds, __ATOMIC_RELAXED);
}

const char *take_log(void) {
  log_chars[log_text.length] = '\0';
  log_text.length = 0;
  return log_chars;
}

struct model *model_create(int rank_count, const struct config *config, uint32_t first_number) {
  static struct device device = {.backend = &cpu_backend};
  struct model *model = calloc(1, sizeof *model + (rank_count * sizeof *model->ranks));
  char *memory =
      mmap(NULL, board_end(rank_count), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!model || memory == MAP_FAILED) abort();
  *model = (struct model){rank_count, false, first_number, (void *)memory,
                          (void *)(memory + board_offset(rank_count))};
  model->board->round = first_number;
  for (int rank = 0; rank < rank_count; rank++) {
    struct crew *crew = &model->ranks[rank].crew;
    struct site *site = &crew->transport.site;
    *site = (struct site){rank_count, rank_count, rank, &device, .first_epoch = first_number};
    for (int other = 0; other < rank_count; other++) site->ranks[other].process = other;
    crew->transport.board = (struct shared_board){site, model->bulletin, .on_host = model->board};
    model->ranks[rank].seat = (struct seat){crew, rank, .device = &device};
    watch_start(&model->ranks[rank].seat, config, 0xabc);
  }
  return model;
}

void model_free(struct model *model) {
  munmap(model->bulletin, board_end(model->rank_count));
  free(model);
}

static struct model_launch *add_launch(struct model *model, int rank) {
  struct model_rank *own = &model->ranks[rank];
  if (own->length == MOST_LAUNCHES) abort();
  return &own->program[own->length++];
}

void model_add_collectives(struct model *model, int rank, int fused, uint64_t count) {
  *add_launch(model, rank) = (struct model_launch){fused, count, .lanes = 1};
}

void model_add_message(struct model *model, int rank, struct message message) {
  *add_launch(model, rank) = (struct model_launch){.lanes = 1, .messages = {message}};
}

void model_join_message(struct model *model, int rank, struct message message) {
  struct model_rank *own = &model->ranks[rank];
  struct model_launch *last = &own->program[own->length > 0 ? own->length - 1 : 0];
  bool fits = own->length > 0 && last->collectives == 0 && last->lanes < MOST_LANES;
  for (int i = 0; i < last->lanes; i++)
    fits &= last->messages[i].peer != message.peer || last->messages[i].sends != message.sends;
  if (fits) {
    last->messages[last->lanes++] = message;
  } else {
    model_add_message(model, rank, message);
  }
}

static struct signature signature_of(const struct model_launch *launch) {
  return signature_of_request(&(struct request){launch->count, .type = ncclFloat32});
}

void model_issue(struct model *model, int rank) {
  struct model_rank *own = &model->ranks[rank];
  if (own->issued == own->length) return;
  const struct model_launch *launch = &own->program[own->issued++];
  struct task task = {.seat = &own->seat,
                      .messages = launch->collectives > 0 ? NULL : launch->messages,
                      .message_count = launch->lanes,
                      .schedule.plan.signature = signature_of(launch),
                      .length = launch->collectives};
  task.next_fused = &task;
  issues_log(&task);
}

static void start(struct model *model, int rank, const struct model_launch *launch) {
  struct model_rank *own = &model->ranks[rank];
  struct history *history = &own->history;
  if (own->issued == own->next) model_issue(model, rank);
  for (int i = 0; i < launch->collectives; i++) {
    const uint32_t number = model->first_number + own->collectives++;
    history->collectives[number % RECENT_CALLS] =
        (struct call_record){launch->count, signature_of(launch).kind, number};
  }
  for (int i = 0; i < launch->lanes; i++) {
    own->phases[i] = LANE_UNSTARTED;
  }
  if (model->takes_turns) *BOARD_HISTORY(model->board, rank) = *history;
  own->is_running = true;
}

static void start_lane(struct model *model, int rank, const struct message *message) {
  struct model_rank *own = &model->ranks[rank];
  own->started[message->peer][message->sends]++;
  own->history.messages[own->history.message_count++ % RECENT_CALLS] = (struct call_record){
      message->bytes, signature_of_message(0, message->sends).kind + (message->peer * PEER_IN_KIND),
      model->first_number + own->collectives};
  if (model->takes_turns) *BOARD_HISTORY(model->board, rank) = own->history;
}

static bool poll_lane(struct model *model, int rank, const struct model_launch *launch, int lane) {
  struct model_rank *own = &model->ranks[rank];
  if (launch->collectives > 0) {
    for (own->absentee = 0; own->absentee < model->rank_count; own->absentee++) {
      if (model->ranks[own->absentee].collectives < own->collectives) return false;
    }
    return true;
  }
  const struct message *message = &launch->messages[lane];
  const struct model_rank *peer = &model->ranks[message->peer];
  const uint32_t due = own->started[message->peer][message->sends];
  if (!message->sends) return peer->delivered[rank] >= due;
  if (message->bytes > SMALL_BYTES && peer->started[rank][false] < due) return false;
  own->delivered[message->peer]++;
  return true;
}

static void write_note(struct model *model, int rank, const struct model_launch *launch, int lane,
                       uint32_t round) {
  const struct model_rank *own = &model->ranks[rank];
  const struct message *message = &launch->messages[lane];
  if (launch->collectives > 0) {
    const int peer = round == ROUND_AT_GATE ? rank : own->absentee;
    BOARD_NOTES(model->board, model->rank_count, rank, peer)
    [WAIT_COLLECTIVE] =
        (struct wait_note){0, model->first_number + own->collectives - launch->collectives, round};
  } else {
    BOARD_NOTES(model->board, model->rank_count, rank, message->peer)
    [message->sends ? WAIT_SEND : WAIT_RECV] =
        (struct wait_note){message->bytes, own->started[message->peer][message->sends], round};
  }
}

static void note(struct model *model, int rank, const struct model_launch *launch, int lane) {
  struct board *board = model->board;
  if (model->takes_turns && board->gates_stay_open == 0) {
    *(launch->collectives > 0 ? &board->ranks[rank].gate : &board->ranks[rank].message_gate) = 0;
    write_note(model, rank, launch, lane, ROUND_AT_GATE);
    return;
  }
  write_note(model, rank, launch, lane, board->round);
  if (model->ranks[rank].history_served == board->history_request) return;
  for (int other = 0; other < model->rank_count; other++)
    *BOARD_HISTORY(board, other) = model->ranks[other].history;
  board->history_served = model->ranks[rank].history_served = board->history_request;
}

bool model_step(struct model *model, int rank, int lane) {
  struct model_rank *own = &model->ranks[rank];
  if (own->next == own->length) return false;
  const struct model_launch *launch = &own->program[own->next];
  if (!own->is_running) {
    start(model, rank, launch);
    return true;
  }
  lane %= launch->lanes;
  if (own->phases[lane] == LANE_ENDED) return false;
  if (own->phases[lane] == LANE_UNSTARTED) {
    if (launch->collectives == 0) start_lane(model, rank, &launch->messages[lane]);
    own->phases[lane] = LANE_POLLS;
    return true;
  }
  if (own->phases[lane] == LANE_OWES_NOTE) {
    note(model, rank, launch, lane);
    own->phases[lane] = LANE_POLLS;
    return false;
  }
  own->phases[lane] = poll_lane(model, rank, launch, lane) ? LANE_ENDED : LANE_OWES_NOTE;
  if (own->phases[lane] != LANE_ENDED) return false;
  if (model->takes_turns && launch->collectives == 0) write_note(model, rank, launch, lane, 0);
  for (int i = 0; i < launch->lanes; i++) {
    if (own->phases[i] != LANE_ENDED) return true;
  }
  model->board->ranks[rank].gate = model->board->ranks[rank].message_gate = 1;
  own->is_running = false;
  own->next++;
  return true;
}

void model_settle(struct model *model, int first, int end) {
  for (bool has_advanced = true; has_advanced;) {
    has_advanced = false;
    for (int rank = first; rank < end; rank++) {
      for (int step = 0; step < 2 * MOST_LANES; step++)
        has_advanced |= model_step(model, rank, step / 2);
    }
  }
}

void model_look(struct model *model, int rank) {
  const struct shared_board *board = &model->ranks[rank].crew.transport.board;
  board->inspect(board, board->inspection, false);
}

void model_round(struct model *model, int first, int end, int watched) {
  model_settle(model, first, end);
  model_pass_time(SERVICE_ROUND_MILLISECONDS * INT64_C(1000));
  for (int rank = 0; rank < watched; rank++) model_look(model, rank);
}

// An argument asks for that many random programs. Warnings must show with the default settings.
int main(int argc, char **argv) {
  CHECK(clearenv() == 0 && setenv("PARTCCL_BACKEND", "cpu", 1) == 0 &&
        setenv("NCCL_SOCKET_IFNAME", "lo", 1) == 0);
  test_reports();
  test_random_programs(argc > 1 ? strtol(argv[1], NULL, 10) : PROGRAMS);
  test_losses();
  return 0;
}
