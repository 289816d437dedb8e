#include "comm/bootstrap/line.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#include "comm/bootstrap/root.h"
#include "comm/bootstrap/socket.h"
#include "core/clock.h"
#include "core/fork.h"

enum {
  CONNECT_MICROSECONDS = 250000,
  LONGEST_RETRY_MILLISECONDS = 64,
  // A root in a crowd of strangers drops a rank that is slow to greet.
  MAX_LOSSES = 8,
  // By then, the ranks of a parent know which of them has died.
  INQUEST_MICROSECONDS = 1000000,
};

static struct address_text root_name(const struct line *line) {
  return address_name(&line->id.root_address);
}

static bool is_derived(const struct line *line) {
  return address_is_local(&line->id.root_address);
}

static bool knows_keeper(const struct line *line) {
  return line->id.keeper < line->greeting.rank_count;
}

struct keeper_text line_keeper(const struct line *line) {
  struct keeper_text name;
  if (knows_keeper(line)) {
    snprintf(name.chars, sizeof name.chars, "rank %u", line->greeting.roll.names[line->id.keeper]);
  } else {
    snprintf(name.chars, sizeof name.chars, "%s",
             is_derived(line) ? "the rank that came first" : UNKNOWN_KEEPERS_NAME);
  }
  return name;
}

static ncclResult_t hold_inquest(const struct line *line) {
  const int64_t end = clock_microseconds() + INQUEST_MICROSECONDS;
  while (clock_microseconds() < end) {
    TRY(lookout_ask(line->lookout));
    poll(NULL, 0, LOOKOUT_MICROSECONDS / 1000);
  }
  return ncclSuccess;
}

static bool has_ended(int error) {
  return error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;
}

static ncclResult_t fail_to_reach_root(const struct line *line, int error) {
  if (!has_ended(error)) {
    return FAIL_SYSTEM(error, "cannot reach the other ranks through %s", root_name(line).chars);
  }
  if (is_derived(line) && !knows_keeper(line)) TRY(hold_inquest(line));
  if (line->is_welcome || is_derived(line)) {
    return FAIL(ncclRemoteError, "%s left during %s: its process has ended",
                line_keeper(line).chars, line->greeting.roll.occasion);
  }
  return FAIL(ncclRemoteError,
              "nobody answers for this unique id at %s: the process of %s has ended, or the id was "
              "used before, or it is older than PARTCCL_INIT_TIMEOUT",
              root_name(line).chars, line_keeper(line).chars);
}

ncclResult_t line_fail_as_foreign(const struct line *line) {
  return FAIL(ncclRemoteError, "%s belongs to another program, or to another job",
              root_name(line).chars);
}

static bool may_come_up_yet(const struct line *line, int error) {
  if (error == ETIME || error == EAGAIN) return true;
  const bool starts_late = is_derived(line) || (line->id.rank_0_starts_root && line->losses == 0);
  return starts_late && (has_ended(error) || error == EHOSTUNREACH);
}

static ncclResult_t start_root(struct line *line) {
  const ncclResult_t result = root_start(&line->id.root_address, &line->id.secret,
                                         line->greeting.rank, (int)line->greeting.timeout_seconds);
  return result == ncclInProgress ? ncclSuccess : result;
}

static ncclResult_t try_to_greet(struct line *line) {
  if (getentropy(&line->nonce, sizeof line->nonce) != 0)
    return FAIL_SYSTEM(errno, "no random numbers");
  if (is_derived(line)) TRY(start_root(line));
  const int64_t deadline = clock_microseconds() + CONNECT_MICROSECONDS;
  const int error = socket_connect(&line->id.root_address, deadline, &line->socket);
  if (error != 0)
    return may_come_up_yet(line, error) ? ncclSuccess : fail_to_reach_root(line, error);
  if (!line->root) line->root = root_hold(&line->id.secret);
  line->greeting.in_root_process = line->root != NULL;
  struct sealed_greeting sealed;
  wire_seal(&line->id.secret, line->nonce, &line->greeting, &sealed);
  socket_send(line->socket, &sealed, sizeof sealed, deadline);
  return ncclSuccess;
}

ncclResult_t line_open(struct line *line) {
  line->socket = -1;
  line->generation = fork_generation;
  if (line->id.rank_0_starts_root && line->greeting.rank == 0) {
    root_discard(&line->id.secret);  // that of a failed init may still hold the port
    TRY(start_root(line));
  }
  return try_to_greet(line);
}

static ncclResult_t await_root(struct line *line) {
  for (int pause = 0; line->socket < 0;
       pause += pause < LONGEST_RETRY_MILLISECONDS / 2 ? pause + 1 : 0) {
    poll(NULL, 0, pause);
    TRY(lookout_ask(line->lookout));
    TRY(try_to_greet(line));
  }
  return ncclSuccess;
}

// Leaves the socket's errors to the caller.
static ncclResult_t receive(struct line *line, void *data, size_t bytes, int *error) {
  size_t received = 0;
  for (;;) {
    *error = socket_receive_some(line->socket, data, bytes, &received);
    if (*error != EAGAIN) return ncclSuccess;
    if (socket_await_input(line->socket, clock_microseconds() + LOOKOUT_MICROSECONDS) != 0)
      TRY(lookout_ask(line->lookout));
  }
}

ncclResult_t line_receive(struct line *line, void *data, size_t bytes) {
  int error = 0;
  TRY(receive(line, data, bytes, &error));
  return error == 0 ? ncclSuccess : fail_to_reach_root(line, error);
}

ncclResult_t line_await_welcome(struct line *line) {
  while (!line->is_welcome) {
    TRY(await_root(line));
    uint64_t welcome = 0;
    int error = 0;
    TRY(receive(line, &welcome, sizeof welcome, &error));
    if (error == 0) {
      line->is_welcome = welcome == wire_welcome(&line->id.secret, line->nonce);
      if (!line->is_welcome) return line_fail_as_foreign(line);
    } else if (has_ended(error) && ++line->losses <= MAX_LOSSES) {
      line_hang_up(line, NULL);
    } else {
      return fail_to_reach_root(line, error);
    }
  }
  return ncclSuccess;
}

// A socket has room for all that a rank sends between two answers, so this does not wait.
void line_send(const struct line *line, enum message_kind kind, const void *data, size_t bytes) {
  struct {
    struct message_header header;
    char data[BOOTSTRAP_MAX_RECORD_BYTES];
  } message;
  message.header = (struct message_header){.kind = kind, .bytes = (uint32_t)bytes};
  if (bytes > 0) memcpy(message.data, data, bytes);
  if (kind == MESSAGE_FAREWELL)
    secret_mask(&line->id.secret, FOR_FAREWELL_MASK, line->nonce, message.data, bytes);
  socket_send(line->socket, &message, sizeof message.header + bytes,
              deadline_in(line->greeting.timeout_seconds));
}

void line_hang_up(struct line *line, const char *cause) {
  if (line->socket < 0 || line->generation != fork_generation) return;
  if (cause) line_send(line, MESSAGE_FAREWELL, cause, strnlen(cause, ERROR_TEXT_BYTES - 1));
  socket_close(line->socket);
  line->socket = -1;
}

void line_close(struct line *line) {
  line_hang_up(line, NULL);
  if (line->generation == fork_generation) root_release(line->root);
}

void line_decline(struct line *line, const char *cause) {
  line_open(line);
  line_hang_up(line, cause);
  line_close(line);
}
