// The bulletin: the hosts' part of the board. It says who the ranks are, which calls they have
// issued and what they wait for. Any process may be stopped at any point, so nothing has a lock.
#ifndef PARTCCL_TRANSPORT_BULLETIN_H
#define PARTCCL_TRANSPORT_BULLETIN_H

#include "core/error.h"
#include "device/device.h"
#include "transport/rank_set.h"

enum { HOST_ACTIVITY_BYTES = 64, BULLETIN_ALIGNMENT = 128 };

enum call_manner { CALL_IS_CAPTURED = 1, CALL_IS_BY_COPIES = 2, CALL_JOINS_PREVIOUS = 4 };

struct issued_call {
  struct call_record record;  // its number counts the direct collectives that kernels run
  uint64_t manner;            // enum call_manner
};

enum captured_work { CAPTURED_COLLECTIVES = 1, CAPTURED_MESSAGES = 2, CAPTURED_UNORDERED = 4 };

// What a rank's host has launched or captured. Only its calling thread writes here.
struct issue_log {
  uint64_t count;
  uint64_t collectives;  // direct ones that kernels run
  uint64_t captured;     // enum captured_work
  // The peers of messages that it has ever started together with others. Index 1 sends.
  struct rank_set grouped[2];
  struct issued_call calls[RECENT_CALLS];
};

// In the order of their weight, for a rank that waits in several ways at once.
enum wait_way { NOT_WAITING, ON_HOST, FOR_SIGNALS, IN_COPIES, IN_MESSAGES, IN_COLLECTIVE };

// What the watch of a rank's own process makes of its wait notes.
struct standing {
  int64_t seen_at;           // microseconds on the monotonic clock
  uint64_t fingerprint;      // changes as the rank advances
  int64_t waited;            // microseconds with this fingerprint, while the process ran
  uint32_t way;              // enum wait_way
  uint32_t silent_looks;     // the latest looks that found no note. With any, it is not waiting now
  uint32_t place;            // in a collective: its launch's first number
  uint32_t is_at_gate;       // so no kernel polls
  uint32_t since_round;      // the wait began before this round did
  uint32_t noted_round;      // all its kernel's notes are at least this new; or 0
  uint32_t confirmed_round;  // each wait has polled in vain since this round began; or 0
  uint32_t kind;             // of a call by copies, whose count is among the amounts
  uint64_t amounts[2];       // the largest in each of these sets' notes
  struct rank_set peers[2];  // that it waits for. Index 1 has those that it sends to
  char activity[HOST_ACTIVITY_BYTES];  // on the host
};

struct identity {
  int32_t pid;
  int32_t process;
  int32_t backend;  // enum backend_kind
  int32_t ordinal;
  char bus_id[BUS_ID_BYTES];
};

struct host_wait {
  uint64_t place;
  char activity[HOST_ACTIVITY_BYTES];
  uint32_t rounds[MAX_RANKS];  // in which each peer was last awaited
};

struct bulletin_rank {
  __attribute__((aligned(BULLETIN_ALIGNMENT))) struct issue_log log;
  uint32_t messages[MAX_RANKS][2];  // direct ones that kernels run, by peer. Index 1 sends
  __attribute__((aligned(BULLETIN_ALIGNMENT))) uint64_t edition;  // odd while the next is written
  struct standing standing;
  struct identity identity;
  uint32_t copies_round;  // of its latest note on a call by copies
  uint32_t copies_kind;
  struct issue_log replays;  // those by copies that the watch has seen
  struct host_wait host_wait;
};

struct bulletin {
  uint64_t magic;  // written once init has succeeded
  uint64_t hash;
  uint32_t rank_count;
  uint32_t first_number;  // of the kernels' collectives
  uint32_t verdict;  // an ncclResult_t that a host has found, or ncclInProgress while it writes
  char cause[ERROR_TEXT_BYTES];
  struct rank_set culprits;
  uint64_t alarm;  // the stall that was last shown in full: its first round, and then its rank
  struct bulletin_rank ranks[];
};

#define BULLETIN_MAGIC (UINT64_C(0x42746350) << 32 | sizeof(struct bulletin_rank))
#define BULLETIN_READ(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define BULLETIN_WRITE(word, value) __atomic_store_n(&(word), (value), __ATOMIC_RELAXED)

// For memory that others use meanwhile, in whole aligned words of 8 bytes.
void bulletin_copy(void *to, const void *from, size_t bytes);

void bulletin_post_standing(struct bulletin_rank *rank, const struct standing *standing);
// If its writer is held up in the middle, the rank seems not to wait.
struct standing bulletin_standing(const struct bulletin_rank *rank);

// `peer` is 0 in a collective.
static inline void bulletin_log_call(struct issue_log *log, struct signature signature, int peer,
                                     unsigned manner) {
  const uint64_t count = BULLETIN_READ(log->count);
  struct issued_call *call = &log->calls[count % RECENT_CALLS];
  BULLETIN_WRITE(call->record.count, signature.count);
  BULLETIN_WRITE(call->record.kind, signature.kind + (peer * PEER_IN_KIND));
  BULLETIN_WRITE(call->record.number, (uint32_t)BULLETIN_READ(log->collectives));
  BULLETIN_WRITE(call->manner, manner);
  BULLETIN_WRITE(log->count, count + 1);
}

#endif
