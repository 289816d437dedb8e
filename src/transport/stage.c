// A process sends its runs to all others before anyone uses them, so that it may leave at any time
// afterwards. A courier takes parcels in order, so its answer shows that it has mapped earlier
// ones.
#include "transport/stage.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/log.h"
#include "transport/mapped.h"

enum {
  ANSWER_PATIENCE_MICROSECONDS = 120000000,
  // A dead process's socket closes before the board shows its death.
  OBITUARY_PATIENCE_MICROSECONDS = 2000000,
  OBITUARY_POLL_MICROSECONDS = 1000,
};

static int run_end(const struct site *site, int first) {
  const struct site_rank *ranks = site->ranks;
  int end = first + 1;
  while (end < site->rank_count && ranks[end].process == ranks[first].process &&
         ranks[end].first_on_device == ranks[first].first_on_device) {
    end++;
  }
  return end;
}

#define FOR_EACH_RUN(site, first) \
  for (int(first) = 0; (first) < (site)->rank_count; (first) = run_end(site, first))

static size_t run_bytes(const struct site *site, int first) {
  return (run_end(site, first) - first) * site->stage_bytes;
}

static const struct device *run_device(const struct site *site, int first) {
  return site->ranks[first].device ? site->ranks[first].device : site->device;
}

static int lowest_rank_of(const struct site *site, int process) {
  int rank = 0;
  while (site->ranks[rank].process != process) rank++;
  return rank;
}

static int count_ranks(const struct shared_board *board, int process, enum presence presence) {
  int count = 0;
  for (int rank = 0; rank < board->site->rank_count; rank++) {
    count += board->site->ranks[rank].process == process && board_presence(board, rank) == presence;
  }
  return count;
}

static bool has_left(const struct shared_board *board, int process) {
  return count_ranks(board, process, RANK_PRESENT) == 0;
}

// A courier that cannot be reached is no error if its process has left.
static ncclResult_t excuse_silence(const struct shared_board *board, int process, int error) {
  const int64_t deadline = clock_microseconds() + OBITUARY_PATIENCE_MICROSECONDS;
  while (!has_left(board, process)) {
    if (error == ETIMEDOUT || error == ECANCELED || clock_microseconds() > deadline) {
      return FAIL_SYSTEM(error, "cannot share scratch memory with the process of rank %d",
                         lowest_rank_of(board->site, process));
    }
    usleep(OBITUARY_POLL_MICROSECONDS);
  }
  return ncclSuccess;
}

// With new memory if `ticket` is NULL.
static ncclResult_t map_run(struct mapped_transport *transport, int first,
                            const struct ticket *ticket) {
  const struct site *site = &transport->site;
  const struct device *device = run_device(site, first);
  const struct memory_operations *memory = device->backend->memory;
  char *place = transport->stage.base + (first * site->stage_bytes);
  const size_t bytes = run_bytes(site, first);
  struct mapping run;
  const ncclResult_t result = ticket ? memory->import_segment(device, ticket, place, &run)
                                     : memory->allocate_segment(device, bytes, place, &run);
  if (result != ncclSuccess) {
    return FAIL(result, "cannot %s %zu bytes of scratch memory for rank %d: %s",
                ticket ? "map" : "allocate", bytes, first, error_text_of_thread());
  }
  if (!site_grant(site, device, &run)) {
    memory->release(device, &run);
    return FAIL(ncclInvalidUsage, "not every GPU of this process can reach rank %d's", first);
  }
  if (!ticket) INFO(SUBSYS_ALLOC, "%zu bytes of stage on device %d", bytes, device->ordinal);
  transport->stage.runs[first] = run;
  return ncclSuccess;
}

static ncclResult_t deliver(const struct shared_board *board, int process,
                            const struct parcel *parcel) {
  if (process == board->site->process || has_left(board, process)) return ncclSuccess;
  const int connection = courier_request(&board->site->couriers[process], parcel);
  if (connection < 0) return excuse_silence(board, process, errno);
  close(connection);
  return ncclSuccess;
}

static ncclResult_t announce_run(const struct mapped_transport *transport, int first, int asker) {
  const struct site *site = &transport->site;
  const struct device *device = run_device(site, first);
  struct parcel parcel = PARCEL(.kind = PARCEL_STAGE_RUN, .sender = site->process, .number = first,
                                .era = transport->stage.era);
  if (!device->backend->memory->export_ticket(device, &transport->stage.runs[first],
                                              &parcel.ticket)) {
    return FAIL(ncclSystemError, "cannot get a file descriptor for rank %d's scratch", first);
  }
  ncclResult_t result = ncclSuccess;
  for (int process = 0; process < site->process_count && result == ncclSuccess; process++) {
    if (!transport->stage.is_announced || process == asker) {
      result = deliver(&transport->board, process, &parcel);
    }
  }
  ticket_discard(&parcel.ticket);
  return result;
}

static ncclResult_t provide_own_runs(struct mapped_transport *transport, int asker) {
  const struct site *site = &transport->site;
  FOR_EACH_RUN(site, first) {
    if (!site->ranks[first].device) continue;
    if (!transport->stage.runs[first].base) TRY(map_run(transport, first, NULL));
    transport->stage.is_in_use = true;
    if (site->process_count > 1) TRY(announce_run(transport, first, asker));
  }
  transport->stage.is_announced = true;
  return ncclSuccess;
}

ncclResult_t stage_answer(struct mapped_transport *transport, const struct parcel *question) {
  pthread_mutex_lock(&transport->stage.mutex);
  const ncclResult_t result = question->era == transport->stage.era
                                  ? provide_own_runs(transport, question->sender)
                                  : ncclInvalidUsage;
  pthread_mutex_unlock(&transport->stage.mutex);
  return result;
}

void stage_accept(struct mapped_transport *transport, const struct parcel *run) {
  struct stage *stage = &transport->stage;
  pthread_mutex_lock(&stage->mutex);
  FOR_EACH_RUN(&transport->site, first) {
    if ((uint64_t)first != run->number || run->era != stage->era || stage->runs[first].base)
      continue;
    stage->has_dropped_a_run |= map_run(transport, first, &run->ticket) != ncclSuccess;
  }
  pthread_mutex_unlock(&stage->mutex);
}

void stage_note_loss(struct stage *stage) {
  pthread_mutex_lock(&stage->mutex);
  stage->has_dropped_a_run = true;
  pthread_mutex_unlock(&stage->mutex);
}

// Also ends if the process leaves, as a child that it has forked may keep its socket open.
static bool await_answer(const struct shared_board *board, int process, int connection,
                         struct parcel *answer) {
  const int64_t deadline = clock_microseconds() + ANSWER_PATIENCE_MICROSECONDS;
  struct pollfd input = {connection, POLLIN, 0};
  bool aborted = false;
  while (poll(&input, 1, SERVICE_ROUND_MILLISECONDS) <= 0 && clock_microseconds() < deadline) {
    const int own = board->site->process;
    aborted = count_ranks(board, own, RANK_ABORTED) + count_ranks(board, own, RANK_REVOKED) > 0;
    if (aborted || has_left(board, process)) break;
  }
  if (courier_await_reply(connection, 0, answer)) return true;
  if (aborted) errno = ECANCELED;
  return false;
}

struct question {
  int process;
  int connection;
  int error;
};

static struct parcel own_parcel(const struct mapped_transport *transport, enum parcel_kind kind) {
  return PARCEL(.kind = kind, .sender = transport->site.process, .era = transport->stage.era);
}

static struct question ask(const struct mapped_transport *transport, int process,
                           enum parcel_kind kind) {
  const struct parcel request = own_parcel(transport, kind);
  const int connection = courier_request(&transport->site.couriers[process], &request);
  return (struct question){process, connection, errno};
}

static ncclResult_t hear(const struct shared_board *board, struct question question) {
  const int process = question.process;
  struct parcel answer;
  if (question.connection < 0) return excuse_silence(board, process, question.error);
  if (!await_answer(board, process, question.connection, &answer)) {
    return excuse_silence(board, process, errno);
  }
  if (answer.number == ncclSuccess || has_left(board, process)) return ncclSuccess;
  return FAIL(ncclRemoteError,
              "rank %d cannot provide its %zu bytes of scratch memory. Its process's log says why",
              lowest_rank_of(board->site, process), board->site->stage_bytes);
}

static bool lacks_runs_of(struct mapped_transport *transport, int process) {
  bool lacks = false;
  pthread_mutex_lock(&transport->stage.mutex);
  FOR_EACH_RUN(&transport->site, first) {
    lacks |= transport->site.ranks[first].process == process && !transport->stage.runs[first].base;
  }
  pthread_mutex_unlock(&transport->stage.mutex);
  return lacks;
}

static ncclResult_t await_own_courier(const struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  if (site->process_count == 1) return ncclSuccess;
  return hear(&transport->board, ask(transport, site->process, PARCEL_PING));
}

static ncclResult_t ask_peers(struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  struct question questions[MAX_RANKS];
  int count = 0;
  for (int process = 0; process < site->process_count; process++) {
    if (lacks_runs_of(transport, process) && !has_left(&transport->board, process)) {
      questions[count++] = ask(transport, process, PARCEL_ASK_FOR_STAGE);
    }
  }
  ncclResult_t result = ncclSuccess;
  for (int i = 0; i < count; i++) {
    if (result == ncclSuccess) {
      result = hear(&transport->board, questions[i]);
    } else if (questions[i].connection >= 0) {
      close(questions[i].connection);
    }
  }
  return result;
}

// A kernel may write to a rank's part before it learns that the rank is gone.
static ncclResult_t fill_gaps(struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  FOR_EACH_RUN(site, first) {
    if (transport->stage.runs[first].base) continue;
    if (transport->stage.has_dropped_a_run ||
        !has_left(&transport->board, site->ranks[first].process)) {
      return FAIL(ncclSystemError,
                  "cannot map the scratch memory of rank %d. This process may be out of memory or "
                  "file descriptors",
                  first);
    }
    TRY(map_run(transport, first, NULL));
    transport->stage.stand_in_bytes += run_bytes(site, first);
  }
  return ncclSuccess;
}

static ncclResult_t complete(struct mapped_transport *transport) {
  struct stage *stage = &transport->stage;
  if (stage->is_complete) return ncclSuccess;
  const struct parcel question = own_parcel(transport, PARCEL_ASK_FOR_STAGE);
  TRY(stage_answer(transport, &question));
  TRY(ask_peers(transport));
  TRY(await_own_courier(transport));
  pthread_mutex_lock(&stage->mutex);
  const ncclResult_t result = fill_gaps(transport);
  pthread_mutex_unlock(&stage->mutex);
  stage->is_complete = result == ncclSuccess;
  return result;
}

ncclResult_t stage_require(struct mapped_transport *transport) {
  struct stage *stage = &transport->stage;
  if (stage->is_complete || !stage->base) return ncclSuccess;
  pthread_mutex_lock(&stage->asking);
  const ncclResult_t result = complete(transport);
  pthread_mutex_unlock(&stage->asking);
  return result;
}

ncclResult_t stage_open(struct mapped_transport *transport) {
  const struct site *site = &transport->site;
  struct stage *stage = &transport->stage;
  pthread_mutex_init(&stage->asking, NULL);
  pthread_mutex_init(&stage->mutex, NULL);
  if (site->stage_bytes == 0) return ncclSuccess;
  TRY(site->device->backend->memory->reserve(site->device, site->rank_count * site->stage_bytes,
                                             &stage->reservation));
  stage->base = stage->reservation.base;
  return ncclSuccess;
}

static void release_runs(struct mapped_transport *transport) {
  FOR_EACH_RUN(&transport->site, first) {
    const struct device *device = run_device(&transport->site, first);
    struct mapping *run = &transport->stage.runs[first];
    if (run->base) device->backend->memory->release(device, run);
    run->base = NULL;
  }
}

void stage_release(struct mapped_transport *transport, uint64_t era) {
  struct stage *stage = &transport->stage;
  pthread_mutex_lock(&stage->asking);
  pthread_mutex_lock(&stage->mutex);
  release_runs(transport);
  stage->era = era;
  stage->stand_in_bytes = 0;
  stage->is_complete = stage->is_announced = stage->has_dropped_a_run = false;
  pthread_mutex_unlock(&stage->mutex);
  pthread_mutex_unlock(&stage->asking);
}

ncclResult_t stage_restore(struct mapped_transport *transport) {
  return transport->stage.is_in_use ? stage_require(transport) : ncclSuccess;
}

size_t stage_bytes_of(const struct mapped_transport *transport, int rank) {
  const struct site *site = &transport->site;
  const struct stage *stage = &transport->stage;
  const size_t stand_ins = rank == lowest_rank_of(site, site->process) ? stage->stand_in_bytes : 0;
  return stage->is_in_use ? site->stage_bytes + stand_ins : 0;
}

void stage_close(struct mapped_transport *transport) {
  if (!transport->stage.base) return;
  release_runs(transport);
  const struct device *device = transport->site.device;
  device->backend->memory->release(device, &transport->stage.reservation);
}
