#include "comm/bootstrap/server.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

#include "comm/bootstrap/roster.h"
#include "comm/bootstrap/socket.h"
#include "core/clock.h"
#include "core/fork.h"

enum {
  MAX_SPARE_STRANGERS = 128,
  // After a failure, for ranks that are still to come: how long the ranks of this process are kept
  // from knowing (and exiting), and how long the server stays.
  OWN_RANKS_DELAY_SECONDS = 1,
  LINGER_SECONDS = 10,
};

// Every connection is a stranger until its greeting has come.
enum group { STRANGERS, OTHER_RANKS, OWN_RANKS, GROUPS };

struct peer {
  TAILQ_ENTRY(peer) link;
  enum group group;
  int socket;
  struct sealed_greeting sealed;
  struct greeting greeting;
  struct text_message message;  // that is being read
  void *body;                   // its place, or NULL while the header is being read
  size_t received;              // of the greeting, the header or the body
  bool has_asked;
};

struct server {
  struct job_secret secret;
  int listener;
  int stop_event;
  int poller;
  TAILQ_HEAD(, peer) peers[GROUPS];
  uint32_t strangers;
  struct roster roster;
  int64_t deadline;
  uint32_t deadline_seconds;  // the time limit that gave the deadline
  int64_t failure_time;       // 0 before a failure
  atomic_bool heard_all;
};

static int watch(struct server *server, int descriptor, void *tag) {
  struct epoll_event event = {.events = EPOLLIN, .data.ptr = tag};
  return epoll_ctl(server->poller, EPOLL_CTL_ADD, descriptor, &event) == 0 ? 0 : errno;
}

// Closing alone leaves a socket in the poller if a child that has only just begun has a copy.
static void close_watched(struct server *server, int socket) {
  epoll_ctl(server->poller, EPOLL_CTL_DEL, socket, NULL);
  socket_close(socket);
}

static void enter_group(struct server *server, struct peer *peer, enum group group) {
  peer->group = group;
  TAILQ_INSERT_TAIL(&server->peers[group], peer, link);
  if (group == STRANGERS) server->strangers++;
}

static void leave_group(struct server *server, struct peer *peer) {
  TAILQ_REMOVE(&server->peers[peer->group], peer, link);
  if (peer->group == STRANGERS) server->strangers--;
}

static void drop_peer(struct server *server, struct peer *peer) {
  leave_group(server, peer);
  close_watched(server, peer->socket);
  free(peer);
}

// A socket has room for all that is sent between two all-gathers, so this does not wait. If the
// rank has gone, its input shows that.
static void tell(const struct peer *peer, const struct message_header *message) {
  socket_send(peer->socket, message, sizeof *message + message->bytes, 0);
}

// Ranks get the verdict, if there is one; strangers get nothing.
static void dismiss(struct server *server, enum group group) {
  struct peer *next = NULL;
  for (struct peer *peer = TAILQ_FIRST(&server->peers[group]); peer; peer = next) {
    next = TAILQ_NEXT(peer, link);
    if (group != STRANGERS && roster_failed(&server->roster))
      tell(peer, &server->roster.verdict.header);
    drop_peer(server, peer);
  }
}

static void stop_listening(struct server *server) {
  if (server->listener >= 0) close_watched(server, server->listener);
  server->listener = -1;
}

static void lose_rank(struct server *server, struct peer *peer) {
  roster_lose(&server->roster, peer->greeting.rank, "its process has ended");
  drop_peer(server, peer);
}

// Each of them is waiting to read, so sending to one after the other holds nobody up. One that has
// gone may have said why, which its input shows.
static void answer_group(const struct server *server, enum group group) {
  const struct message_header *answer = server->roster.answer;
  for (struct peer *peer = TAILQ_FIRST(&server->peers[group]); peer;
       peer = TAILQ_NEXT(peer, link)) {
    socket_send(peer->socket, answer, sizeof *answer + answer->bytes,
                deadline_in(server->deadline_seconds));
  }
}

static void finish_gather(struct server *server) {
  // This process may exit as soon as its own ranks have their answer.
  answer_group(server, OTHER_RANKS);
  answer_group(server, OWN_RANKS);
  roster_start_next_gather(&server->roster);
  server->deadline = NO_DEADLINE;
  server->deadline_seconds = 0;
}

// An all-gather fails when the first of its waiting ranks has waited long enough.
static void start_waiting(struct server *server, const struct peer *peer) {
  const int64_t deadline = deadline_in(peer->greeting.timeout_seconds);
  if (deadline >= server->deadline) return;
  server->deadline = deadline;
  server->deadline_seconds = peer->greeting.timeout_seconds;
}

static int receive_part(struct peer *peer, void *part, size_t bytes) {
  const int error = socket_receive_some(peer->socket, part, bytes, &peer->received);
  if (error == 0) peer->received = 0;
  return error;
}

// NULL if the roster has failed.
static void *place_body(struct roster *roster, struct peer *peer) {
  const struct message_header *header = &peer->message.header;
  if (header->kind == MESSAGE_RECORD)
    return roster_place_record(roster, peer->greeting.rank, header->bytes);
  const bool is_known = header->kind == MESSAGE_QUERY || header->kind == MESSAGE_FAREWELL;
  if (is_known && header->bytes < sizeof peer->message.text) return peer->message.text;
  roster_fail_for_nonsense(roster, peer->greeting.rank);
  return NULL;
}

// Returns 0 once the message is complete.
static int receive_message(struct server *server, struct peer *peer) {
  struct message_header *header = &peer->message.header;
  if (!peer->body) {
    const int error = receive_part(peer, header, sizeof *header);
    if (error != 0) return error;
    peer->body = place_body(&server->roster, peer);
    if (!peer->body) return EAGAIN;  // the verdict follows
  }
  const int error = receive_part(peer, peer->body, header->bytes);
  if (error == 0) peer->body = NULL;
  return error;
}

// After a failure, only notices ranks that have gone.
static int discard_input(const struct peer *peer) {
  char input[BOOTSTRAP_MAX_RECORD_BYTES];
  size_t received = 0;
  const int error = socket_receive_some(peer->socket, input, sizeof input, &received);
  return error == 0 ? EAGAIN : error;
}

static bool process_has_asked(const struct server *server, const struct peer *asker) {
  for (const struct peer *peer = TAILQ_FIRST(&server->peers[asker->group]); peer;
       peer = TAILQ_NEXT(peer, link)) {
    if (peer->has_asked && peer->greeting.process_id == asker->greeting.process_id) return true;
  }
  return false;
}

static void answer_query(const struct server *server, struct peer *peer) {
  struct text_message answer = {.header.kind = MESSAGE_ABSENTEES};
  struct text names = TEXT_IN(answer.text);
  // An all-gather may have ended since it asked.
  if (!roster_has_record(&server->roster, peer->greeting.rank)) return;
  if (!process_has_asked(server, peer)) roster_name_absentees(&server->roster, &names);
  answer.header.bytes = (uint32_t)names.length;
  peer->has_asked = true;
  tell(peer, &answer.header);
}

static void take_farewell(struct server *server, struct peer *peer) {
  struct text_message *farewell = &peer->message;
  secret_mask(&server->secret, FOR_FAREWELL_MASK, peer->sealed.nonce, farewell->text,
              farewell->header.bytes);
  farewell->text[farewell->header.bytes] = '\0';
  roster_lose(&server->roster, peer->greeting.rank, farewell->text);
  drop_peer(server, peer);
}

static void serve_rank(struct server *server, struct peer *peer) {
  const bool failed = roster_failed(&server->roster);
  const int error = failed ? discard_input(peer) : receive_message(server, peer);
  if (error == EAGAIN) return;
  if (error != 0) {
    lose_rank(server, peer);
  } else if (peer->message.header.kind == MESSAGE_FAREWELL) {
    take_farewell(server, peer);
  } else if (peer->message.header.kind == MESSAGE_QUERY) {
    answer_query(server, peer);
  } else {
    start_waiting(server, peer);
    if (roster_count_record(&server->roster, peer->greeting.rank)) finish_gather(server);
  }
}

// Nobody could tell the other ranks later whose process has ended.
static void introduce_keeper(struct server *server, const struct peer *newcomer) {
  const bool was_known = server->roster.keeper != UNKNOWN_KEEPER;
  if (!was_known && newcomer->group != OWN_RANKS) return;
  if (!was_known) server->roster.keeper = newcomer->greeting.rank;
  const struct message_header message = {.kind = MESSAGE_KEEPER, .value = server->roster.keeper};
  tell(newcomer, &message);
  const struct peer *earlier = was_known ? NULL : TAILQ_FIRST(&server->peers[OTHER_RANKS]);
  for (; earlier; earlier = TAILQ_NEXT(earlier, link)) tell(earlier, &message);
}

static void admit(struct server *server, struct peer *peer) {
  leave_group(server, peer);
  enter_group(server, peer, peer->greeting.in_root_process ? OWN_RANKS : OTHER_RANKS);
  const uint64_t welcome = wire_welcome(&server->secret, peer->sealed.nonce);
  socket_send(peer->socket, &welcome, sizeof welcome, 0);
  introduce_keeper(server, peer);
  if (server->roster.greetings == 0) server->deadline = NO_DEADLINE;
  roster_admit(&server->roster, &peer->greeting);
  if (!roster_heard_all(&server->roster)) return;
  // Frees the port before any rank can move on to the next communicator.
  stop_listening(server);
  server->heard_all = true;
}

static void serve_stranger(struct server *server, struct peer *peer) {
  const int error = receive_part(peer, &peer->sealed, sizeof peer->sealed);
  if (error == EAGAIN) return;
  if (error == 0 && wire_unseal(&server->secret, &peer->sealed, &peer->greeting)) {
    admit(server, peer);
  } else {
    drop_peer(server, peer);
  }
}

static int add_stranger(struct server *server, int socket) {
  struct peer *peer = calloc(1, sizeof *peer);
  const int error = peer ? watch(server, socket, peer) : ENOMEM;
  if (error != 0) {
    free(peer);
    socket_close(socket);
    return error;
  }
  peer->socket = socket;
  enter_group(server, peer, STRANGERS);
  serve_stranger(server, peer);
  return 0;
}

static void fail_to_accept(struct server *server, int error) {
  if (roster_failed(&server->roster)) stop_listening(server);
  roster_fail_for_want(&server->roster, error);
}

static void serve_listener(struct server *server) {
  int socket = -1;
  int error = socket_accept(server->listener, &socket);
  if (error == 0) error = add_stranger(server, socket);
  const bool exhausted =
      error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS || error == ENOSPC;
  const bool crowded = server->strangers > MAX_SPARE_STRANGERS + server->roster.first.rank_count;
  if (server->strangers > 0 && (exhausted || crowded)) {
    drop_peer(server, TAILQ_FIRST(&server->peers[STRANGERS]));
  } else if (exhausted) {
    fail_to_accept(server, error);
  }
}

// Takes one event at a time, as serving one peer may free others. Returns false when told to stop.
static bool serve_next_event(struct server *server) {
  struct epoll_event event;
  if (epoll_wait(server->poller, &event, 1, deadline_milliseconds(server->deadline)) != 1) {
    return true;
  }
  if (event.data.ptr == &server->stop_event) {
    roster_fail(&server->roster, ncclInvalidUsage,
                "the maker of the unique id has replaced it, or has used it for one rank alone");
    return false;
  }
  if (event.data.ptr == &server->listener) {
    serve_listener(server);
    return true;
  }
  struct peer *peer = event.data.ptr;
  (peer->group == STRANGERS ? serve_stranger : serve_rank)(server, peer);
  return true;
}

// Returns false when nobody is left to wait for.
static bool spread_verdict(struct server *server, int64_t now) {
  if (server->failure_time == 0) server->failure_time = now;
  dismiss(server, OTHER_RANKS);
  if (server->listener < 0) return false;

  server->deadline = server->failure_time + (OWN_RANKS_DELAY_SECONDS * MICROSECONDS_PER_SECOND);
  if (now < server->deadline) return true;
  dismiss(server, OWN_RANKS);
  server->deadline = server->failure_time + (LINGER_SECONDS * MICROSECONDS_PER_SECOND);
  return now < server->deadline;
}

static bool is_still_needed(struct server *server) {
  const int64_t now = clock_microseconds();
  if (roster_failed(&server->roster)) return spread_verdict(server, now);
  if (now < server->deadline) return true;
  if (server->roster.greetings > 0) roster_time_out(&server->roster, server->deadline_seconds);
  return false;
}

void server_run(struct server *server) {
  while (serve_next_event(server) && is_still_needed(server)) continue;
  stop_listening(server);
  dismiss(server, STRANGERS);
  dismiss(server, OTHER_RANKS);
  dismiss(server, OWN_RANKS);
}

static int open_descriptors(struct server *server, union address *address) {
  server->poller = PRIVATE_DESCRIPTOR(epoll_create1(EPOLL_CLOEXEC));
  if (server->poller < 0) return errno;
  server->stop_event = PRIVATE_DESCRIPTOR(eventfd(0, EFD_CLOEXEC));
  if (server->stop_event < 0) return errno;
  int error = watch(server, server->stop_event, &server->stop_event);
  if (error == 0) error = socket_listen(address, &server->listener);
  return error != 0 ? error : watch(server, server->listener, &server->listener);
}

int server_create(union address *address, const struct job_secret *secret, uint32_t keeper,
                  int timeout_seconds, struct server **created) {
  struct server *server = calloc(1, sizeof *server);
  if (!server) return ENOMEM;
  server->secret = *secret;
  server->roster.keeper = keeper;
  server->listener = server->stop_event = server->poller = -1;
  server->deadline = deadline_in(timeout_seconds);
  for (int group = 0; group < GROUPS; group++) TAILQ_INIT(&server->peers[group]);

  const int error = open_descriptors(server, address);
  if (error == 0) {
    *created = server;
  } else {
    server_destroy(server);
  }
  return error;
}

void server_destroy(struct server *server) {
  socket_close(server->listener);
  descriptor_close(server->stop_event);
  descriptor_close(server->poller);
  roster_free(&server->roster);
  free(server);
}

void server_stop(struct server *server) {
  eventfd_write(server->stop_event, 1);
}

bool server_heard_all(const struct server *server) {
  return server->heard_all;
}
