// A rank's recent calls as one list, from its kernels' history or from its host's log.
#ifndef PARTCCL_COLL_WATCH_TRAIL_H
#define PARTCCL_COLL_WATCH_TRAIL_H

#include "core/text.h"
#include "transport/bulletin.h"

// The latest comes first. Collectives are numbered from 1, or have 0 if their number is not known.
struct trail {
  int count;
  struct issued_call calls[2 * RECENT_CALLS];
};

uint32_t history_next_collective(const struct history *history, uint32_t first_number);

void trail_of_history(const struct history *history, uint32_t first_number, struct trail *trail);
void trail_of_log(const struct issue_log *log, struct trail *trail);

bool call_is_collective(const struct issued_call *call);
bool call_is_one_sided(const struct call_record *record);
// These accept any bits.
void call_describe(const struct issued_call *call, struct text *text);
// As many as fit. Calls that repeat are shown once.
void trail_describe(const struct trail *trail, struct text *text);

#endif
