// A rank that is given any id, or whose root sends anything.
#include <stdlib.h>
#include <string.h>

#include "comm/bootstrap/unique_id.h"
#include "fuzz.h"
#include "wires.h"

enum action { WELCOME, HEADER, RECORDS, BYTES, WAIT, HANG_UP, ACTIONS };
enum { RANKS = 3, RECORD_BYTES = 5, GATHERS = 3 };

static struct span script;
static struct job_secret secret;
static bool has_welcomed;

static void send_header(uint32_t kind, uint32_t value, uint32_t bytes) {
  wires_send(wires.far_end, &(struct message_header){kind, value, bytes},
             sizeof(struct message_header));
}

static void play_root(void) {
  const enum action action = script.length > 0 ? take_byte(&script) % ACTIONS : HANG_UP;
  if (action == WELCOME) {
    const uint64_t welcome = wire_welcome(&secret, 0);
    wires_send(wires.far_end, &welcome, sizeof welcome);
    has_welcomed = true;
  } else if (action == HEADER) {
    uint8_t small[3];
    take(&script, small, sizeof small);
    send_header(small[0] % 8, small[1], small[2] * small[2] / 64);
  } else if (action == RECORDS) {
    send_header(MESSAGE_RECORDS, 0, RANKS * RECORD_BYTES);
    wires_send(wires.far_end, (char[RANKS * RECORD_BYTES]){0}, RANKS * RECORD_BYTES);
  } else if (action == BYTES) {
    const struct span bytes = take_span(&script, take_byte(&script));
    wires_send(wires.far_end, bytes.chars, bytes.length);
    has_welcomed |= bytes.length > 0;  // the fuzzer sees what is compared, and so can forge it
  } else if (action == WAIT) {
    wires.skipped_seconds++;
  } else {
    shutdown(wires.far_end, SHUT_WR);
  }
}

static ncclResult_t gather(struct bootstrap *bootstrap) {
  char *records = malloc(RANKS * RECORD_BYTES);
  ncclResult_t result = ncclSuccess;
  for (int i = 0; i < GATHERS && result == ncclSuccess; i++) {
    result = bootstrap_all_gather(bootstrap, "12345", RECORD_BYTES, records);
    CHECK(result != ncclSuccess || has_welcomed);
    if (result != ncclSuccess) break;
    play_root();
    result = bootstrap_look_out(bootstrap, 2);
  }
  free(records);
  return result;
}

void fuzz_member(struct span input) {
  const struct unique_id contents = {.magic = WIRE_MAGIC,
                                     .root_address.v4.sin_family = AF_INET,
                                     .rank_0_starts_root = take_byte(&input) % 2,
                                     .keeper = take_byte(&input)};
  struct berth berth = {.rank = 1, .rank_count = RANKS};
  memcpy(&berth.id, &contents, sizeof contents);
  script = input;
  secret = contents.secret;
  has_welcomed = false;
  wires.when_idle = play_root;
  const struct config config = {.init_timeout_seconds = 4, .stall_warning_milliseconds = 1000};
  struct bootstrap *bootstrap = NULL;
  CHECK(bootstrap_join(&config, &berth, NULL, &bootstrap) == ncclSuccess);
  const ncclResult_t result = gather(bootstrap);
  CHECK(result == ncclSuccess || is_error(result));
  bootstrap_leave(bootstrap, result);
}

void fuzz_id(struct span input) {
  ncclUniqueId id;
  take(&input, &id, sizeof id);
  struct unique_id contents;
  bootstrap_discard(&id);
  if (unique_id_open(&id, &contents) != ncclSuccess) return;
  CHECK(address_bytes(&contents.root_address) <= sizeof contents.root_address);
  CHECK(strlen(address_name(&contents.root_address).chars) > 0);
  // A local address would start a root's thread.
  if (address_is_local(&contents.root_address)) return;
  script = (struct span){"", 0};
  wires.when_idle = play_root;
  struct bootstrap *bootstrap = NULL;
  CHECK(bootstrap_join(&(struct config){0}, &(struct berth){id, 1, RANKS}, NULL, &bootstrap) ==
        ncclSuccess);
  CHECK(bootstrap_all_gather(bootstrap, NULL, 0, &id) == ncclRemoteError);
  bootstrap_leave(bootstrap, ncclRemoteError);
}
