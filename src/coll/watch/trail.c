#include "coll/watch/trail.h"

#include <inttypes.h>

#include "coll/types.h"

enum { RUN_BYTES = 128 };

static bool is_empty(const struct call_record *record) {
  return record->count == 0 && record->kind == 0;
}

uint32_t history_next_collective(const struct history *history, uint32_t first_number) {
  bool found = false;
  uint32_t next = first_number;
  for (const struct call_record *record = history->collectives;
       record < history->collectives + RECENT_CALLS; record++) {
    if (is_empty(record) || (found && (int32_t)(record->number - next) < 0)) continue;
    next = record->number + 1;
    found = true;
  }
  return next;
}

static void add(struct trail *trail, struct call_record record, uint64_t manner, uint32_t number) {
  struct issued_call *call = &trail->calls[trail->count++];
  *call = (struct issued_call){record, manner};
  call->record.number = call_is_collective(call) ? number : 0;
}

// It ends where either ring does, so that no call is missing from its middle.
void trail_of_history(const struct history *history, uint32_t first_number, struct trail *trail) {
  uint32_t next = history_next_collective(history, first_number);
  uint64_t messages = history->message_count;
  trail->count = 0;
  while (trail->count < 2 * RECENT_CALLS) {
    if (messages > 0 && history->message_count - messages == RECENT_CALLS) return;
    const struct call_record *message = &history->messages[(messages - 1) % RECENT_CALLS];
    const struct call_record *collective = &history->collectives[(next - 1) % RECENT_CALLS];
    if (messages > 0 && (int32_t)(message->number - next) >= 0) {
      add(trail, *message, 0, 0);
      messages--;
    } else if (collective->number == next - 1 && !is_empty(collective)) {
      add(trail, *collective, 0, next-- - first_number);
    } else {
      return;
    }
  }
}

// Replays are numbered too, and the host does not see them.
void trail_of_log(const struct issue_log *log, struct trail *trail) {
  const bool knows_numbers = (log->captured & CAPTURED_COLLECTIVES) == 0;
  trail->count = 0;
  for (uint64_t age = 1; age <= log->count && age <= RECENT_CALLS; age++) {
    const struct issued_call *call = &log->calls[(log->count - age) % RECENT_CALLS];
    add(trail, call->record, call->manner & ~(uint64_t)CALL_JOINS_PREVIOUS,
        knows_numbers && !(call->manner & CALL_IS_BY_COPIES) ? call->record.number + 1 : 0);
  }
}

static uint32_t sort_of(const struct issued_call *call) {
  return call->record.kind % PEER_IN_KIND;
}

bool call_is_collective(const struct issued_call *call) {
  return sort_of(call) < SIGNATURE_SEND;
}

bool call_is_one_sided(const struct call_record *record) {
  return record->kind % PEER_IN_KIND > SIGNATURE_RECV;
}

static void describe_without_number(const struct issued_call *call, struct text *text) {
  const uint64_t count = call->record.count;
  const uint32_t peer = call->record.kind % SIGNAL_IN_KIND / PEER_IN_KIND;
  const uint32_t signal = call->record.kind / SIGNAL_IN_KIND;
  if (call->manner & CALL_IS_CAPTURED) text_append(text, "captured ");
  if (call_is_collective(call)) {
    signature_describe((struct signature){count, call->record.kind}, text);
  } else if (sort_of(call) == SIGNATURE_PUT && count == 0) {
    text_append(text, "Signal(sigIdx %u) to rank %u", signal, peer);
  } else if (sort_of(call) == SIGNATURE_PUT) {
    text_append(text, "PutSignal(%" PRIu64 " bytes, sigIdx %u) to rank %u", count, signal, peer);
  } else if (sort_of(call) == SIGNATURE_WAIT) {
    text_append(text, "WaitSignal(%" PRIu64 " x sigIdx %u) from rank %u", count, signal, peer);
  } else {
    signature_describe((struct signature){count, sort_of(call)}, text);
    text_append(text, " %s rank %u", sort_of(call) == SIGNATURE_SEND ? "to" : "from", peer);
  }
  if (call->manner & CALL_IS_BY_COPIES) text_append(text, " by copies");
}

static void describe_run(const struct issued_call *latest, int length, struct text *text) {
  const uint32_t number = latest->record.number;
  if (number != 0 && length > 1) {
    text_append(text, "#%u-%u ", number - length + 1, number);
  } else if (number != 0) {
    text_append(text, "#%u ", number);
  } else if (length > 1) {
    text_append(text, "%d x ", length);
  }
  describe_without_number(latest, text);
}

void call_describe(const struct issued_call *call, struct text *text) {
  describe_run(call, 1, text);
}

static bool are_alike(const struct issued_call *a, const struct issued_call *b) {
  return a->record.count == b->record.count && a->record.kind == b->record.kind &&
         a->manner == b->manner;
}

void trail_describe(const struct trail *trail, struct text *text) {
  if (trail->count == 0) text_append(text, "none");
  for (int first = 0, end = 1; end <= trail->count; end++) {
    if (end < trail->count && are_alike(&trail->calls[first], &trail->calls[end])) continue;
    char chars[RUN_BYTES] = "";
    struct text run = TEXT_IN(chars);
    describe_run(&trail->calls[first], end - first, &run);
    if (text->length + run.length + sizeof "; " > text->capacity) return;
    text_append(text, "%s%s", first > 0 ? "; " : "", chars);
    first = end;
  }
}
