#include "comm/bootstrap/roster.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum progress { ABSENT, JOINED, RECORD_SENT };

enum { MAX_NAMED_RANKS = 16 };

void roster_free(struct roster *roster) {
  free(roster->answer);
}

bool roster_failed(const struct roster *roster) {
  return roster->verdict.header.value != ncclSuccess;
}

void roster_fail(struct roster *roster, ncclResult_t result, const char *format, ...) {
  if (roster_failed(roster)) return;
  struct text cause = TEXT_IN(roster->verdict.text);
  va_list arguments;
  va_start(arguments, format);
  text_append_list(&cause, format, arguments);
  va_end(arguments);
  roster->verdict.header = (struct message_header){MESSAGE_VERDICT, result, (uint32_t)cause.length};
}

static uint32_t name_of(const struct roster *roster, uint32_t rank) {
  return roster->first.roll.names[rank];
}

void roster_fail_for_want(struct roster *roster, int system_error) {
  char cause[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(cause);
  if (roster->keeper == UNKNOWN_KEEPER) {
    text_append(&text, UNKNOWN_KEEPERS_NAME);
  } else {
    // Before the first greeting there is no roll.
    text_append(&text, "rank %u",
                roster->greetings > 0 ? name_of(roster, roster->keeper) : roster->keeper);
  }
  text_append(&text, " cannot serve the ranks that meet in its process");
  text_append_errno(&text, system_error);
  roster_fail(roster, ncclSystemError, "%s", cause);
}

void roster_lose(struct roster *roster, uint32_t rank, const char *cause) {
  roster_fail(roster, ncclRemoteError, "rank %u left during %s: %s", name_of(roster, rank),
              roster->first.roll.occasion, cause);
}

void roster_fail_for_nonsense(struct roster *roster, uint32_t rank) {
  roster_fail(roster, ncclRemoteError, "rank %u broke the bootstrap protocol",
              name_of(roster, rank));
}

void roster_name_absentees(const struct roster *roster, struct text *text) {
  uint32_t missing = 0;
  for (uint32_t rank = 0; rank < roster->first.rank_count; rank++) {
    if (roster_has_record(roster, rank)) continue;
    if (missing < MAX_NAMED_RANKS)
      text_append(text, "%srank %u", missing ? ", " : "", name_of(roster, rank));
    missing++;
  }
  if (missing > MAX_NAMED_RANKS) text_append(text, " and %u more", missing - MAX_NAMED_RANKS);
}

void roster_time_out(struct roster *roster, uint32_t seconds) {
  char names[ERROR_TEXT_BYTES / 2] = "";
  struct text text = TEXT_IN(names);
  roster_name_absentees(roster, &text);
  roster_fail(roster, ncclTimeout, TIME_LIMIT_FORMAT, roster->first.roll.occasion, seconds, names);
}

void roster_admit(struct roster *roster, const struct greeting *greeting) {
  const struct greeting *first = &roster->first;
  if (roster->greetings++ == 0) roster->first = *greeting;
  if (greeting->rank_count > roster->greetings_due) roster->greetings_due = greeting->rank_count;
  if (roster_failed(roster)) return;

  if (greeting->rank_count != first->rank_count) {
    roster_fail(roster, ncclInvalidUsage,
                "the rank counts differ: rank %u gave %u, and rank %u gave %u", first->rank,
                first->rank_count, greeting->rank, greeting->rank_count);
  } else if (roster->progress[greeting->rank] != ABSENT) {
    roster_fail(roster, ncclInvalidUsage,
                "rank %u joined twice; each of the %u ranks needs a number of its own",
                greeting->rank, first->rank_count);
  } else {
    roster->progress[greeting->rank] = JOINED;
  }
}

bool roster_heard_all(const struct roster *roster) {
  return roster->greetings > 0 && roster->greetings >= roster->greetings_due;
}

static void open_gather(struct roster *roster, uint32_t rank, uint32_t record_bytes) {
  const uint32_t bytes = roster->first.rank_count * record_bytes;
  roster->answer = malloc(sizeof *roster->answer + bytes);
  if (!roster->answer) {
    roster_fail_for_want(roster, ENOMEM);
    return;
  }
  *roster->answer = (struct message_header){.kind = MESSAGE_RECORDS, .bytes = bytes};
  roster->record_bytes = record_bytes;
  roster->record_bytes_rank = rank;
}

void *roster_place_record(struct roster *roster, uint32_t rank, uint32_t bytes) {
  if (roster_failed(roster)) return NULL;
  if (bytes > BOOTSTRAP_MAX_RECORD_BYTES || roster->progress[rank] != JOINED) {
    roster_fail_for_nonsense(roster, rank);
  } else if (!roster->answer) {
    open_gather(roster, rank, bytes);
  } else if (bytes != roster->record_bytes) {
    roster_fail(
        roster, ncclInvalidUsage,
        "rank %u and rank %u run different builds of PartCCL, whose records have %u and %u bytes",
        name_of(roster, roster->record_bytes_rank), name_of(roster, rank), roster->record_bytes,
        bytes);
  }
  return roster_failed(roster) ? NULL : (char *)(roster->answer + 1) + ((size_t)rank * bytes);
}

bool roster_has_record(const struct roster *roster, uint32_t rank) {
  return roster->progress[rank] == RECORD_SENT;
}

bool roster_count_record(struct roster *roster, uint32_t rank) {
  roster->progress[rank] = RECORD_SENT;
  return ++roster->records == roster->first.rank_count;
}

void roster_start_next_gather(struct roster *roster) {
  free(roster->answer);
  roster->answer = NULL;
  roster->records = 0;
  memset(roster->progress, JOINED, roster->first.rank_count);
}
