// What passes between a rank and the root. A rank sends its sealed greeting, and the root answers
// with a welcome. Each shows by that that it has the secret; only then do messages follow.
// Builds tell each other apart by their records, so a change of this format makes ranks of
// different builds wait for each other rather than fail.
#ifndef PARTCCL_COMM_BOOTSTRAP_WIRE_H
#define PARTCCL_COMM_BOOTSTRAP_WIRE_H

#include "comm/bootstrap/bootstrap.h"
#include "core/error.h"

// "PartCCL" and the number of this format.
#define WIRE_MAGIC UINT64_C(0x5061727443434c02)

// With the occasion, the seconds, and whom it has waited for.
#define TIME_LIMIT_FORMAT "%s gave up after %u s (PARTCCL_INIT_TIMEOUT) waiting for %s"

struct greeting {
  uint32_t rank;
  uint32_t rank_count;
  uint32_t timeout_seconds;
  uint32_t process_id;
  uint64_t in_root_process;
  struct roll roll;
};

struct sealed_greeting {
  uint64_t magic;
  uint64_t nonce;  // random for each connection
  struct greeting masked;
  uint64_t proof;
};

enum message_kind {
  // From a rank.
  MESSAGE_RECORD,
  MESSAGE_QUERY,     // whom do we wait for?
  MESSAGE_FAREWELL,  // why it leaves; masked, as it does not wait for the welcome
  // From the root.
  MESSAGE_RECORDS,
  MESSAGE_ABSENTEES,  // their names, or nothing if the asker's process has been told already
  MESSAGE_KEEPER,     // `value` is a rank in the root's process
  MESSAGE_VERDICT,    // `value` is an ncclResult_t, and the cause follows
};

struct message_header {
  uint32_t kind;  // enum message_kind
  uint32_t value;
  uint32_t bytes;  // that follow
};

// The text is sent without its terminator.
struct text_message {
  struct message_header header;
  char text[ERROR_TEXT_BYTES];
};

void wire_seal(const struct job_secret *secret, uint64_t nonce, const struct greeting *greeting,
               struct sealed_greeting *sealed);
// False unless it was sealed with that secret, and is of a possible rank.
bool wire_unseal(const struct job_secret *secret, const struct sealed_greeting *sealed,
                 struct greeting *greeting);
uint64_t wire_welcome(const struct job_secret *secret, uint64_t nonce);

#endif
