// A rank's side of the bootstrap.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "comm/bootstrap/line.h"
#include "comm/bootstrap/socket.h"
#include "core/clock.h"
#include "core/log.h"

enum {
  // The root knows who is missing. Only if it stays silent for this long is it named itself.
  ROOT_GRACE_MICROSECONDS = 2000000,
  THE_ROOT = -1,
};

struct bootstrap {
  struct line line;
  struct lookouts lookouts;
  int warning_milliseconds;
  ncclResult_t failure;
  bool all_have_come;
  bool has_warned;
  // Of the present wait.
  int awaited;  // a rank, or THE_ROOT
  int64_t start;
  int64_t query_time;  // 0 if the root has not been asked
};

static void begin_wait(struct bootstrap *bootstrap, int awaited) {
  bootstrap->awaited = awaited;
  bootstrap->start = clock_microseconds();
  bootstrap->query_time = 0;
}

static void name_awaited(const struct bootstrap *bootstrap, char name[ERROR_TEXT_BYTES]) {
  const struct line *line = &bootstrap->line;
  if (bootstrap->awaited == THE_ROOT) {
    snprintf(name, ERROR_TEXT_BYTES, "%s, at %s", line_keeper(line).chars,
             address_name(&line->id.root_address).chars);
  } else {
    snprintf(name, ERROR_TEXT_BYTES, "rank %u", line->greeting.roll.names[bootstrap->awaited]);
  }
}

static void warn_of(struct bootstrap *bootstrap, const char *absentees) {
  if (!bootstrap->has_warned && absentees[0] != '\0') {
    WARN("%s has waited over %d ms (PARTCCL_STALL_WARNING_MS) for %s",
         bootstrap->line.greeting.roll.occasion, bootstrap->warning_milliseconds, absentees);
  }
  bootstrap->has_warned = true;
}

static void warn_if_stalled(struct bootstrap *bootstrap, int64_t now) {
  const int64_t patience = bootstrap->warning_milliseconds * INT64_C(1000);
  if (patience == 0 || bootstrap->has_warned || now - bootstrap->start < patience) return;
  if (bootstrap->awaited == THE_ROOT && bootstrap->line.socket >= 0) {
    if (bootstrap->query_time == 0) {
      if (bootstrap->line.is_welcome) line_send(&bootstrap->line, MESSAGE_QUERY, NULL, 0);
      bootstrap->query_time = now;
    }
    if (now - bootstrap->query_time < ROOT_GRACE_MICROSECONDS) return;
  }
  char name[ERROR_TEXT_BYTES];
  name_awaited(bootstrap, name);
  warn_of(bootstrap, name);
}

static ncclResult_t check_time_limit(const struct bootstrap *bootstrap, int64_t now) {
  const struct greeting *own = &bootstrap->line.greeting;
  const bool root_may_speak = bootstrap->awaited == THE_ROOT && bootstrap->line.is_welcome;
  const int64_t limit = (own->timeout_seconds * MICROSECONDS_PER_SECOND) +
                        (root_may_speak ? ROOT_GRACE_MICROSECONDS : 0);
  if (own->timeout_seconds == 0 || now - bootstrap->start < limit) return ncclSuccess;
  char name[ERROR_TEXT_BYTES];
  name_awaited(bootstrap, name);
  return FAIL(ncclTimeout, TIME_LIMIT_FORMAT, own->roll.occasion, own->timeout_seconds, name);
}

static ncclResult_t ask_lookouts(const struct bootstrap *bootstrap) {
  TRY(lookout_ask(bootstrap->lookouts.always));
  return bootstrap->all_have_come ? ncclSuccess : lookout_ask(bootstrap->lookouts.for_absentees);
}

static ncclResult_t keep_watch(void *context) {
  struct bootstrap *bootstrap = context;
  TRY(ask_lookouts(bootstrap));
  const int64_t now = clock_microseconds();
  warn_if_stalled(bootstrap, now);
  return check_time_limit(bootstrap, now);
}

static ncclResult_t prepare(const struct config *config, const struct berth *berth,
                            const struct roll *roll, struct bootstrap *bootstrap) {
  if (berth->rank < 0 || berth->rank >= berth->rank_count ||
      berth->rank_count > BOOTSTRAP_MAX_RANKS) {
    return FAIL(ncclInvalidArgument, "cannot join as rank %d of %d; the limit is %d ranks",
                berth->rank, berth->rank_count, BOOTSTRAP_MAX_RANKS);
  }
  *bootstrap = (struct bootstrap){
      .line.greeting = {.rank = (uint32_t)berth->rank,
                        .rank_count = (uint32_t)berth->rank_count,
                        .timeout_seconds = (uint32_t)config->init_timeout_seconds,
                        .process_id = (uint32_t)getpid(),
                        .roll = roll ? *roll : (struct roll){.occasion = "init"}},
      .warning_milliseconds = config->stall_warning_milliseconds};
  for (int rank = 0; !roll && rank < BOOTSTRAP_MAX_RANKS; rank++)
    bootstrap->line.greeting.roll.names[rank] = (uint8_t)rank;
  return unique_id_open(&berth->id, &bootstrap->line.id);
}

// Allocates nothing, as that may be what has failed.
void bootstrap_decline(const struct config *config, const struct berth *berth,
                       const struct roll *roll) {
  char cause[ERROR_TEXT_BYTES];
  snprintf(cause, sizeof cause, "%s", error_text_of_thread());
  struct bootstrap bootstrap;
  if (prepare(config, berth, roll, &bootstrap) == ncclSuccess) line_decline(&bootstrap.line, cause);
}

ncclResult_t bootstrap_join(const struct config *config, const struct berth *berth,
                            const struct roll *roll, struct bootstrap **bootstrap) {
  struct bootstrap *joining = malloc(sizeof *joining);
  ncclResult_t result = joining ? prepare(config, berth, roll, joining) : FAIL_NO_MEMORY();
  if (result == ncclSuccess) result = line_open(&joining->line);
  if (result == ncclSuccess) {
    joining->line.lookout = (struct lookout){keep_watch, joining};
    *bootstrap = joining;
    return ncclSuccess;
  }
  free(joining);
  if (result == ncclSystemError) bootstrap_decline(config, berth, roll);
  return result;
}

void bootstrap_post_lookouts(struct bootstrap *bootstrap, struct lookouts lookouts) {
  bootstrap->lookouts = lookouts;
}

// Any message but the records, whose header has been read.
static ncclResult_t heed(struct bootstrap *bootstrap, const struct message_header *header) {
  struct line *line = &bootstrap->line;
  char text[ERROR_TEXT_BYTES] = "";
  if (header->bytes >= sizeof text) return line_fail_as_foreign(line);
  TRY(line_receive(line, text, header->bytes));
  if (header->kind == MESSAGE_VERDICT && is_error(header->value))
    return FAIL((ncclResult_t)header->value, "%s", text);
  if (header->kind == MESSAGE_KEEPER) {
    line->id.keeper = header->value;
  } else if (header->kind == MESSAGE_ABSENTEES) {
    warn_of(bootstrap, text);
  } else {
    return line_fail_as_foreign(line);
  }
  return ncclSuccess;
}

static ncclResult_t heed_what_has_come(struct bootstrap *bootstrap) {
  while (socket_await_input(bootstrap->line.socket, 0) == 0) {
    struct message_header header;
    TRY(line_receive(&bootstrap->line, &header, sizeof header));
    TRY(heed(bootstrap, &header));
  }
  return ncclSuccess;
}

static ncclResult_t exchange(struct bootstrap *bootstrap, const void *record, size_t record_bytes,
                             void *records) {
  struct line *line = &bootstrap->line;
  begin_wait(bootstrap, THE_ROOT);
  TRY(line_await_welcome(line));
  // Sending to a root that has closed could wipe out its verdict.
  TRY(heed_what_has_come(bootstrap));
  bootstrap->query_time = 0;
  line_send(line, MESSAGE_RECORD, record, record_bytes);
  for (;;) {
    struct message_header header;
    TRY(line_receive(line, &header, sizeof header));
    if (header.kind == MESSAGE_RECORDS && header.bytes == record_bytes * line->greeting.rank_count)
      return line_receive(line, records, header.bytes);
    TRY(heed(bootstrap, &header));
  }
}

// Hangs up at once, as the rank may need a lock that a sibling holds until it learns of this.
static ncclResult_t keep_failure(struct bootstrap *bootstrap, ncclResult_t result) {
  if (result != ncclSuccess) line_hang_up(&bootstrap->line, error_text_of_thread());
  bootstrap->failure = result;
  return result;
}

ncclResult_t bootstrap_all_gather(struct bootstrap *bootstrap, const void *record,
                                  size_t record_bytes, void *records) {
  TRY(bootstrap->failure);
  if (record_bytes > BOOTSTRAP_MAX_RECORD_BYTES) {
    return FAIL(ncclInternalError, "a bootstrap record of %zu bytes is too large", record_bytes);
  }
  ncclResult_t result = exchange(bootstrap, record, record_bytes, records);
  // A rank that has left may have done so for a cause that a lookout can name.
  if (result == ncclRemoteError) {
    const ncclResult_t cause = ask_lookouts(bootstrap);
    if (cause != ncclSuccess) result = cause;
  }
  bootstrap->all_have_come |= result == ncclSuccess;
  return keep_failure(bootstrap, result);
}

ncclResult_t bootstrap_look_out(struct bootstrap *bootstrap, int rank) {
  TRY(bootstrap->failure);
  if (rank != bootstrap->awaited) begin_wait(bootstrap, rank);
  const ncclResult_t result = heed_what_has_come(bootstrap);
  return keep_failure(bootstrap, result == ncclSuccess ? keep_watch(bootstrap) : result);
}

void bootstrap_leave(struct bootstrap *bootstrap, ncclResult_t result) {
  if (!bootstrap) return;
  keep_failure(bootstrap, result);
  line_close(&bootstrap->line);
  free(bootstrap);
}
