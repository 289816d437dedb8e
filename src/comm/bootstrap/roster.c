#include "comm/bootstrap/roster.h"

#include <stdlib.h>
#include <string.h>

#include "core/text.h"

enum progress { ABSENT, JOINED, RECORD_SENT };

enum { MAX_NAMED_RANKS = 16 };

void roster_free(struct roster *roster) {
  free(roster->progress);
  free(roster->answer);
}

bool roster_failed(const struct roster *roster) {
  return roster->verdict.header.result != ncclSuccess;
}

void roster_fail(struct roster *roster, ncclResult_t result, const char *format, ...) {
  if (roster_failed(roster)) return;
  struct text cause = TEXT_IN(roster->verdict.cause);
  va_list arguments;
  va_start(arguments, format);
  text_append_list(&cause, format, arguments);
  va_end(arguments);
  roster->verdict.header = (struct answer_header){result, (uint32_t)cause.length};
}

void roster_time_out(struct roster *roster, uint32_t seconds) {
  char names[ERROR_TEXT_BYTES / 2] = "";
  struct text text = TEXT_IN(names);
  uint32_t missing = 0;
  for (uint32_t rank = 0; rank < roster->rank_count; rank++) {
    if (roster->progress[rank] == RECORD_SENT) continue;
    if (missing < MAX_NAMED_RANKS) text_append(&text, "%srank %u", missing ? ", " : "", rank);
    missing++;
  }
  if (missing > MAX_NAMED_RANKS) text_append(&text, " and %u more", missing - MAX_NAMED_RANKS);
  roster_fail(roster, ncclTimeout, "init gave up after %u s (PARTCCL_INIT_TIMEOUT) waiting for %s",
              seconds, names);
}

static void fail_for_memory(struct roster *roster) {
  roster_fail(roster, ncclSystemError, "the process that made the unique id is out of memory");
}

static void open_roster(struct roster *roster, const struct greeting *first) {
  roster->progress = calloc(first->rank_count, sizeof *roster->progress);
  if (!roster->progress) {
    fail_for_memory(roster);
    return;
  }
  roster->rank_count = first->rank_count;
  roster->first_rank = first->rank;
}

void roster_admit(struct roster *roster, const struct greeting *greeting) {
  if (roster->greetings++ == 0) open_roster(roster, greeting);
  if (greeting->rank_count > roster->greetings_due) roster->greetings_due = greeting->rank_count;
  if (roster_failed(roster)) return;

  if (greeting->rank_count != roster->rank_count) {
    roster_fail(roster, ncclInvalidUsage,
                "the rank counts differ: rank %u gave %u, and rank %u gave %u", roster->first_rank,
                roster->rank_count, greeting->rank, greeting->rank_count);
  } else if (roster->progress[greeting->rank] != ABSENT) {
    roster_fail(roster, ncclInvalidUsage,
                "rank %u joined twice; each of the %u ranks needs a number of its own",
                greeting->rank, roster->rank_count);
  } else {
    roster->progress[greeting->rank] = JOINED;
  }
}

bool roster_heard_all(const struct roster *roster) {
  return roster->greetings > 0 && roster->greetings >= roster->greetings_due;
}

static void open_gather(struct roster *roster, uint32_t rank, uint32_t record_bytes) {
  const uint32_t bytes = roster->rank_count * record_bytes;
  roster->answer = malloc(sizeof *roster->answer + bytes);
  if (!roster->answer) {
    fail_for_memory(roster);
    return;
  }
  *roster->answer = (struct answer_header){ncclSuccess, bytes};
  roster->record_bytes = record_bytes;
  roster->record_bytes_rank = rank;
}

void *roster_place_record(struct roster *roster, uint32_t rank, uint32_t bytes) {
  if (roster_failed(roster)) return NULL;
  if (bytes > BOOTSTRAP_MAX_RECORD_BYTES || roster->progress[rank] != JOINED) {
    roster_fail(roster, ncclRemoteError, "rank %u broke the bootstrap protocol", rank);
  } else if (!roster->answer) {
    open_gather(roster, rank, bytes);
  } else if (bytes != roster->record_bytes) {
    roster_fail(roster, ncclInvalidUsage,
                "rank %u sent %u bytes at init, and rank %u sent %u; all ranks need the same build "
                "of the library",
                roster->record_bytes_rank, roster->record_bytes, rank, bytes);
  }
  return roster_failed(roster) ? NULL : (char *)(roster->answer + 1) + ((size_t)rank * bytes);
}

bool roster_count_record(struct roster *roster, uint32_t rank) {
  roster->progress[rank] = RECORD_SENT;
  return ++roster->records == roster->rank_count;
}

void roster_start_next_gather(struct roster *roster) {
  free(roster->answer);
  roster->answer = NULL;
  roster->records = 0;
  memset(roster->progress, JOINED, roster->rank_count);
}
