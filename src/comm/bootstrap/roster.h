// The root's book-keeping, free of sockets: who has come, their records, and any failure.
#ifndef PARTCCL_COMM_BOOTSTRAP_ROSTER_H
#define PARTCCL_COMM_BOOTSTRAP_ROSTER_H

#include "comm/bootstrap/unique_id.h"
#include "comm/bootstrap/wire.h"
#include "core/text.h"

// Starts as all zeros, but for the keeper.
struct roster {
  struct greeting first;   // whose rank count and roll count
  uint32_t keeper;         // a rank in the root's process, or UNKNOWN_KEEPER
  uint32_t greetings;      // refused ones too
  uint32_t greetings_due;  // the highest rank count that anyone gave
  uint8_t progress[BOOTSTRAP_MAX_RANKS];
  struct message_header *answer;  // of the all-gather under way, followed by its records
  uint32_t record_bytes;
  uint32_t record_bytes_rank;  // who set that size
  uint32_t records;
  struct text_message verdict;
};

void roster_free(struct roster *roster);

// The first failure stands, and makes the steps below do nothing.
void roster_fail(struct roster *roster, ncclResult_t result, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// For what the root's own process lacks, as an errno value.
void roster_fail_for_want(struct roster *roster, int system_error);
void roster_lose(struct roster *roster, uint32_t rank, const char *cause);
void roster_fail_for_nonsense(struct roster *roster, uint32_t rank);
// Names the ranks that the others wait for.
void roster_name_absentees(const struct roster *roster, struct text *text);
// Fails, naming them.
void roster_time_out(struct roster *roster, uint32_t seconds);
bool roster_failed(const struct roster *roster);

void roster_admit(struct roster *roster, const struct greeting *greeting);
// True once as many ranks have come as any of them expects.
bool roster_heard_all(const struct roster *roster);

// Where that rank's record goes, or NULL after a failure.
void *roster_place_record(struct roster *roster, uint32_t rank, uint32_t bytes);
bool roster_has_record(const struct roster *roster, uint32_t rank);
// Returns true if that was the last one: `answer` is then complete.
bool roster_count_record(struct roster *roster, uint32_t rank);
void roster_start_next_gather(struct roster *roster);

#endif
