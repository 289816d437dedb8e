// A root whose ranks and strangers send anything, in any order.
#include <unistd.h>

#include "comm/bootstrap/server.h"
#include "comm/bootstrap/unique_id.h"
#include "fuzz.h"
#include "wires.h"

enum action {
  GREET,
  GREET_ANYHOW,
  GREET_FOR_ANOTHER_JOB,
  RECORD,
  HEADER,
  BYTES,
  WAIT,
  HANG_UP,
  ACTIONS
};
enum { CALLERS = 4, TIMEOUT_SECONDS = 3 };

static const struct job_secret secret = {{1, 2}};
static const struct job_secret other_secret = {{1, 3}};

static struct caller {
  int socket;
  bool may_have_the_secret;
} callers[CALLERS];
static struct span script;
static struct server *server;

static void hang_up(struct caller *caller) {
  char heard = 0;
  if (caller->socket < 0) return;
  CHECK(caller->may_have_the_secret || read(caller->socket, &heard, 1) != 1);
  close(caller->socket);
  *caller = (struct caller){.socket = -1};
}

static void greet(struct caller *caller, enum action action) {
  const unsigned choice = take_byte(&script);
  struct greeting greeting = {.rank = (uint32_t)(caller - callers) ^ (choice / 64 % 2),
                              .rank_count = CALLERS - (choice % CALLERS),
                              .timeout_seconds = TIMEOUT_SECONDS,
                              .in_root_process = choice >= 128};
  if (action == GREET_ANYHOW) take(&script, &greeting, offsetof(struct greeting, roll.names));
  struct sealed_greeting sealed;
  wire_seal(action == GREET_FOR_ANOTHER_JOB ? &other_secret : &secret, 0, &greeting, &sealed);
  wires_send(caller->socket, &sealed, sizeof sealed);
  caller->may_have_the_secret |= action != GREET_FOR_ANOTHER_JOB;
}

static void act(struct caller *caller, enum action action) {
  static const char zeros[UINT8_MAX];
  if (action <= GREET_FOR_ANOTHER_JOB) {
    greet(caller, action);
  } else if (action == RECORD || action == HEADER) {
    const struct message_header header = {
        .kind = action == RECORD ? MESSAGE_RECORD : take_byte(&script) % 4,
        .bytes = take_byte(&script) / 16};
    wires_send(caller->socket, &header, sizeof header);
    wires_send(caller->socket, zeros, header.bytes);
  } else if (action == BYTES) {
    const struct span bytes = take_span(&script, take_byte(&script));
    wires_send(caller->socket, bytes.chars, bytes.length);
    caller->may_have_the_secret = true;  // the fuzzer sees what is compared, and so can forge it
  } else if (action == WAIT) {
    wires.skipped_seconds += 2;
  } else {
    hang_up(caller);
  }
}

static void play_callers(void) {
  if (script.length == 0) {
    server_stop(server);
    return;
  }
  const unsigned choice = take_byte(&script);
  struct caller *caller = &callers[choice % CALLERS];
  if (caller->socket < 0) caller->socket = wires_call();
  act(caller, choice / CALLERS % ACTIONS);
}

void fuzz_root(struct span input) {
  script = input;
  wires.when_idle = play_callers;
  wires.caller = -1;
  for (int i = 0; i < CALLERS; i++) callers[i] = (struct caller){.socket = -1};
  union address address = {.v4.sin_family = AF_INET};
  CHECK(server_create(&address, &secret, UNKNOWN_KEEPER, TIMEOUT_SECONDS, &server) == 0);
  server_run(server);
  server_destroy(server);
  for (int i = 0; i < CALLERS; i++) hang_up(&callers[i]);
  if (wires.caller >= 0) close(wires.caller);
}
