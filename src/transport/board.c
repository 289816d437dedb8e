// Each process signs the board by locking one byte of its file. The kernel drops such a lock when
// the process dies, keeps it while the process is only stopped, and gives no forked child a share.
#include "transport/board.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "core/error.h"
#include "device/host_memory.h"

// A far larger copy to the host has been seen to stall while all SMs were taken.
enum { LARGEST_INBOX_BYTES = 1 << 20, ALL_INBOXES_BYTES = 64 << 20, LARGEST_PAGE_BYTES = 65536 };

// Bits of `gates_stay_open`. Kernels set the first too.
enum { OPEN_FOR_GOOD = 1, PROPPED_OPEN = 2 };

#define WRITE(word, value) __atomic_store_n(&(word), (value), __ATOMIC_SEQ_CST)

static struct flock signature_of(int process) {
  return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = process, .l_len = 1};
}

// No stream may wait for a rank that is gone. The kernels then find out whether they needed it.
static void open_gates(const struct shared_board *board, uint32_t how) {
  __atomic_fetch_or(&board->on_host->gates_stay_open, how, __ATOMIC_SEQ_CST);
  for (int rank = 0; rank < board->site->rank_count; rank++) {
    WRITE(board->on_host->ranks[rank].gate, 1);
    WRITE(board->on_host->ranks[rank].message_gate, 1);
  }
}

void board_mark_departure(const struct shared_board *board, int rank, enum presence how) {
  uint32_t *presence = &board->on_host->ranks[rank].presence;
  uint32_t seen = RANK_PRESENT;
  while (
      presence_is_member(seen) &&
      !__atomic_compare_exchange_n(presence, &seen, how, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
    continue;
  open_gates(board, OPEN_FOR_GOOD);
}

static void mark_fault(const struct shared_board *board, int rank, enum fault_kind kind,
                       int culprit) {
  WRITE(board->on_host->ranks[rank].culprit, culprit);
  WRITE(board->on_host->ranks[rank].fault, kind);
  WRITE(board->on_host->failed, 1);
  open_gates(board, OPEN_FOR_GOOD);
}

void board_mark_mismatch(const struct shared_board *board, int rank, struct signature own,
                         int culprit, struct signature theirs) {
  struct board_rank *report = &board->on_host->ranks[rank];
  WRITE(report->counts[0], own.count);
  WRITE(report->kinds[0], own.kind);
  WRITE(report->counts[1], theirs.count);
  WRITE(report->kinds[1], theirs.kind);
  mark_fault(board, rank, FAULT_MISMATCH, culprit);
}

void board_mark_loss(const struct shared_board *board, int rank, int culprit) {
  mark_fault(board, rank, FAULT_PEER_GONE, culprit);
}

void board_mark_stall(const struct shared_board *board, int rank, int engine, int peer) {
  WRITE(board->on_host->ranks[rank].engine, engine);
  mark_fault(board, rank, FAULT_STALLED_QUEUE, peer < 0 ? rank : peer);
}

bool board_mark_verdict(const struct shared_board *board, ncclResult_t result,
                        const struct rank_set *culprits, const char *cause) {
  struct bulletin *bulletin = board->bulletin;
  uint32_t none = ncclSuccess;
  if (board_has_failed(board) ||
      !__atomic_compare_exchange_n(&bulletin->verdict, &none, ncclInProgress, false,
                                   __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) {
    return false;
  }
  snprintf(bulletin->cause, sizeof bulletin->cause, "%s", cause);
  bulletin->culprits = *culprits;
  WRITE(bulletin->verdict, result);
  WRITE(board->on_host->failed, 1);
  open_gates(board, OPEN_FOR_GOOD);
  return true;
}

void board_prop_gates(const struct shared_board *board, bool open) {
  if (open) {
    open_gates(board, PROPPED_OPEN);
  } else {
    __atomic_fetch_and(&board->on_host->gates_stay_open, ~PROPPED_OPEN, __ATOMIC_SEQ_CST);
  }
}

bool board_signer_is_gone(int descriptor, int process) {
  struct flock lock = signature_of(process);
  return fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

void board_look_for_deaths(const struct shared_board *board) {
  const struct site *site = board->site;
  if (!board->everyone_has_signed) return;
  for (int rank = 0; rank < site->rank_count; rank++) {
    const int process = site->ranks[rank].process;
    if (process != site->process && presence_is_member(board_presence(board, rank)) &&
        board_signer_is_gone(board->ticket.descriptor, process)) {
      board_mark_departure(board, rank, RANK_DIED);
    }
  }
}

static void do_round(void *context) {
  struct shared_board *board = context;
  board_look_for_deaths(board);
  // A rank may have died between noting a departure and opening the gates.
  if (board_read(&board->on_host->gates_stay_open) & OPEN_FOR_GOOD)
    open_gates(board, OPEN_FOR_GOOD);
  if (board->watch_channels) board->watch_channels(board);
  if (board->inspect) board->inspect(board, board->inspection, false);
}

static size_t in_whole_pages(size_t bytes) {
  return (bytes + LARGEST_PAGE_BYTES - 1) / LARGEST_PAGE_BYTES * LARGEST_PAGE_BYTES;
}

size_t board_offset(int rank_count) {
  return in_whole_pages(sizeof(struct bulletin) + (rank_count * sizeof(struct bulletin_rank)));
}

size_t board_end(int rank_count) {
  return board_offset(rank_count) + in_whole_pages(BOARD_BYTES_IN_USE(rank_count));
}

static size_t for_all_pairs(const struct site *site, size_t bytes_each) {
  return in_whole_pages(bytes_each * site->rank_count * site->rank_count);
}

static uint32_t choose_inbox_bytes(const struct site *site) {
  if (site->rank_count == 1 || !site->device->backend->engines_need_host_memory) return 0;
  uint32_t bytes = LARGEST_INBOX_BYTES;
  while (for_all_pairs(site, bytes) > ALL_INBOXES_BYTES) bytes /= 2;
  return bytes;
}

static size_t channels_bytes(const struct site *site) {
  return for_all_pairs(site, sizeof(struct channel));
}

static size_t bytes_behind(const struct shared_board *board) {
  return channels_bytes(board->site) + for_all_pairs(board->site, board->inbox_bytes);
}

static ncclResult_t map(struct shared_board *board, const struct ticket *ticket) {
  const size_t bytes = board_end(board->site->rank_count) + bytes_behind(board);
  // partccl-info finds a communicator by its descriptor.
  if (!ticket) return host_memory_allocate(bytes, board->site->rank_count > 1, &board->mapping);
  const ncclResult_t result = host_memory.import_ticket(NULL, ticket, &board->mapping);
  if (result == ncclSuccess) {
    board->mapping.handle = ticket->descriptor;
  } else {
    ticket_discard(ticket);
  }
  return result;
}

ncclResult_t board_open(struct shared_board *board, const struct site *site,
                        const struct ticket *ticket) {
  board->site = site;
  pthread_mutex_init(&board->opening, NULL);
  board->inbox_bytes = choose_inbox_bytes(site);
  TRY(map(board, ticket));
  board->bulletin = (struct bulletin *)board->mapping.base;
  board->on_host = (struct board *)(board->mapping.base + board_offset(site->rank_count));
  board->channels = (struct channel *)(board->mapping.base + board_end(site->rank_count));
  board->inboxes = (char *)board->channels + channels_bytes(site);
  board->ticket =
      (struct ticket){.bytes = board->mapping.bytes, .descriptor = (int)board->mapping.handle};
  if (site->rank_count == 1) return ncclSuccess;

  const struct flock lock = signature_of(site->process);
  if (fcntl(board->ticket.descriptor, F_SETLK, &lock) != 0) {
    return FAIL_SYSTEM(errno, "cannot take the lock by which peers know that this process lives");
  }
  return patrol_take_on(&board->watch, do_round, board);
}

ncclResult_t board_pin(struct shared_board *board) {
  const struct device *device = board->site->device;
  void *on_device = NULL;
  const size_t bytes = (char *)board->channels - (char *)board->on_host;
  TRY(device->backend->memory->pin(device, board->on_host, bytes, &on_device));
  board->on_device = on_device;
  return ncclSuccess;
}

void board_start_watching(struct shared_board *board) {
  board->everyone_has_signed = true;
}

static ncclResult_t open_channels(struct shared_board *board, void (*watch)(void *board)) {
  const struct device *device = board->site->device;
  board->watch_channels = watch;
  void *on_device = NULL;
  TRY(device->backend->memory->pin(device, board->channels, bytes_behind(board), &on_device));
  board->channels_on_device = on_device;
  return ncclSuccess;
}

ncclResult_t board_open_channels(struct shared_board *board, void (*watch)(void *board)) {
  if (board->channels_on_device) return ncclSuccess;
  pthread_mutex_lock(&board->opening);
  const ncclResult_t result = board->channels_on_device ? ncclSuccess : open_channels(board, watch);
  pthread_mutex_unlock(&board->opening);
  return result;
}

void board_close(struct shared_board *board) {
  patrol_give_up(&board->watch);
  if (board->inspect) board->inspect(board, board->inspection, true);
  if (board->channels_on_device) {
    board->site->device->backend->memory->unpin(board->site->device, board->channels);
  }
  if (board->on_device) {
    board->site->device->backend->memory->unpin(board->site->device, board->on_host);
  }
  if (board->on_host) host_memory.release(NULL, &board->mapping);
}
