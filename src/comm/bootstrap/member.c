// A rank's side of the bootstrap.
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "comm/bootstrap/bootstrap.h"
#include "comm/bootstrap/root.h"
#include "comm/bootstrap/socket.h"
#include "comm/bootstrap/unique_id.h"
#include "comm/bootstrap/wire.h"
#include "core/clock.h"
#include "core/error.h"

enum {
  // The root knows who is missing, so its time limit should run out first.
  ROOT_GRACE_SECONDS = 2,
  LONGEST_RETRY_MILLISECONDS = 64,
};

struct bootstrap {
  struct unique_id id;
  struct greeting greeting;
  int socket;         // -1 until connected
  struct root *root;  // if it runs in this process
  struct lookouts lookouts;
  bool all_have_come;
};

static struct address_text root_name(const struct bootstrap *bootstrap) {
  return address_name(&bootstrap->id.root_address);
}

static bool is_derived(const struct bootstrap *bootstrap) {
  return address_is_local(&bootstrap->id.root_address);
}

static ncclResult_t look_out(const struct bootstrap *bootstrap) {
  TRY(lookout_ask(bootstrap->lookouts.always));
  return bootstrap->all_have_come ? ncclSuccess : lookout_ask(bootstrap->lookouts.for_absentees);
}

static int connect_and_greet(struct bootstrap *bootstrap, int64_t deadline) {
  const int error = socket_connect(&bootstrap->id.root_address, deadline, &bootstrap->socket);
  if (error != 0) return error;
  bootstrap->root = root_hold(&bootstrap->id.secret);
  bootstrap->greeting.in_root_process = bootstrap->root != NULL;
  // A failure shows when the answer is read.
  socket_send(bootstrap->socket, &bootstrap->greeting, sizeof bootstrap->greeting, deadline);
  return 0;
}

static const char *keeper_of_root(const struct bootstrap *bootstrap) {
  if (is_derived(bootstrap)) return "the rank that came first";
  return bootstrap->id.rank_0_starts_root ? "rank 0" : "the process that made the unique id";
}

static ncclResult_t fail_to_reach_root(const struct bootstrap *bootstrap, int error) {
  if (error == ETIME) {
    return FAIL(ncclTimeout, "init gave up after %u s (PARTCCL_INIT_TIMEOUT) waiting for %s, at %s",
                bootstrap->greeting.timeout_seconds, keeper_of_root(bootstrap),
                root_name(bootstrap).chars);
  }
  const bool has_ended = error == ECONNREFUSED || error == ECONNRESET || error == EPIPE;
  if (has_ended && is_derived(bootstrap))
    return FAIL(ncclRemoteError, "init failed, as the process of another rank has ended");
  if (has_ended) {
    return FAIL(
        ncclRemoteError,
        "nobody answers for this unique id at %s: the process that made it (usually rank 0) "
        "has ended, or the id was used before, or it is older than PARTCCL_INIT_TIMEOUT",
        root_name(bootstrap).chars);
  }
  return FAIL_SYSTEM(error, "cannot reach the other ranks through %s", root_name(bootstrap).chars);
}

static bool may_come_up_yet(int error) {
  return error == ECONNREFUSED || error == ECONNRESET || error == EHOSTUNREACH ||
         error == ETIMEDOUT || error == EAGAIN;
}

static ncclResult_t start_root_if_first(struct bootstrap *bootstrap) {
  struct unique_id *id = &bootstrap->id;
  const ncclResult_t result =
      root_start(&id->root_address, &id->secret, (int)bootstrap->greeting.timeout_seconds);
  return result == ncclInProgress ? ncclSuccess : result;
}

static ncclResult_t wait_for_root(struct bootstrap *bootstrap) {
  const int64_t deadline = deadline_in(bootstrap->greeting.timeout_seconds);
  for (int pause = 1;; pause = pause < LONGEST_RETRY_MILLISECONDS ? 2 * pause : pause) {
    if (is_derived(bootstrap)) TRY(start_root_if_first(bootstrap));
    const int error = connect_and_greet(bootstrap, deadline);
    if (error == 0) return ncclSuccess;
    if (!may_come_up_yet(error)) return fail_to_reach_root(bootstrap, error);
    if (clock_microseconds() >= deadline) return fail_to_reach_root(bootstrap, ETIME);
    TRY(look_out(bootstrap));
    poll(NULL, 0, pause);
  }
}

static ncclResult_t reach_root(struct bootstrap *bootstrap) {
  struct unique_id *id = &bootstrap->id;
  const int timeout_seconds = (int)bootstrap->greeting.timeout_seconds;
  if (is_derived(bootstrap)) return wait_for_root(bootstrap);
  if (id->rank_0_starts_root) {
    if (bootstrap->greeting.rank != 0) return ncclSuccess;  // the first all-gather waits for it
    root_discard(&id->secret);  // that of a failed init may still hold the port
    TRY(root_start(&id->root_address, &id->secret, timeout_seconds));
  }
  const int error = connect_and_greet(bootstrap, deadline_in(timeout_seconds));
  return error == 0 ? ncclSuccess : fail_to_reach_root(bootstrap, error);
}

ncclResult_t bootstrap_join(const struct config *config, const ncclUniqueId *id, int rank,
                            int rank_count, struct bootstrap **bootstrap) {
  if (rank < 0 || rank >= rank_count || rank_count > BOOTSTRAP_MAX_RANKS) {
    return FAIL(ncclInvalidArgument, "cannot join as rank %d of %d; the limit is %d ranks", rank,
                rank_count, BOOTSTRAP_MAX_RANKS);
  }
  struct unique_id contents;
  TRY(unique_id_open(id, &contents));
  struct bootstrap *joining = malloc(sizeof *joining);
  if (!joining) return FAIL_NO_MEMORY();
  *joining = (struct bootstrap){
      .id = contents,
      .greeting = {.magic = WIRE_MAGIC,
                   .secret = contents.secret,
                   .rank = (uint32_t)rank,
                   .rank_count = (uint32_t)rank_count,
                   .timeout_seconds = (uint32_t)config->init_timeout_seconds},
      .socket = -1,
  };
  const ncclResult_t result = reach_root(joining);
  if (result == ncclSuccess) {
    *bootstrap = joining;
  } else {
    bootstrap_leave(joining);
  }
  return result;
}

void bootstrap_post_lookouts(struct bootstrap *bootstrap, struct lookouts lookouts) {
  bootstrap->lookouts = lookouts;
}

static void send_record(const struct bootstrap *bootstrap, const void *record, size_t bytes,
                        int64_t deadline) {
  struct {
    uint32_t bytes;
    char record[BOOTSTRAP_MAX_RECORD_BYTES];
  } message;
  message.bytes = (uint32_t)bytes;
  if (bytes > 0) memcpy(message.record, record, bytes);
  // If this fails, the root may still have sent the reason before it closed.
  socket_send(bootstrap->socket, &message, sizeof message.bytes + bytes, deadline);
}

// Errors of the socket, and the deadline, show when the answer is read.
static ncclResult_t await_answer(const struct bootstrap *bootstrap, int64_t deadline) {
  for (int64_t now = clock_microseconds(); now < deadline; now = clock_microseconds()) {
    if (socket_await_input(bootstrap->socket, now + LOOKOUT_MICROSECONDS) != ETIME) break;
    TRY(look_out(bootstrap));
  }
  return ncclSuccess;
}

static bool is_well_formed(const struct answer_header *header, size_t records_bytes) {
  if (header->result == ncclSuccess) return header->bytes == records_bytes;
  return header->result < ncclNumResults && header->result != ncclInProgress &&
         header->bytes < ERROR_TEXT_BYTES;
}

static ncclResult_t receive_answer(const struct bootstrap *bootstrap, void *records,
                                   size_t records_bytes, int64_t deadline) {
  struct answer_header header;
  int error = socket_receive(bootstrap->socket, &header, sizeof header, deadline);
  if (error != 0) return fail_to_reach_root(bootstrap, error);
  if (!is_well_formed(&header, records_bytes)) {
    return FAIL(ncclRemoteError,
                "%s belongs to another program, or to another build of the library",
                root_name(bootstrap).chars);
  }
  char cause[ERROR_TEXT_BYTES] = "";
  const bool succeeded = header.result == ncclSuccess;
  error = socket_receive(bootstrap->socket, succeeded ? records : cause, header.bytes, deadline);
  if (error != 0) return fail_to_reach_root(bootstrap, error);
  return succeeded ? ncclSuccess : FAIL((ncclResult_t)header.result, "%s", cause);
}

ncclResult_t bootstrap_all_gather(struct bootstrap *bootstrap, const void *record,
                                  size_t record_bytes, void *records) {
  if (record_bytes > BOOTSTRAP_MAX_RECORD_BYTES) {
    return FAIL(ncclInternalError, "a bootstrap record of %zu bytes is too large", record_bytes);
  }
  if (bootstrap->socket < 0) TRY(wait_for_root(bootstrap));
  const int64_t seconds = bootstrap->greeting.timeout_seconds;
  const int64_t deadline = deadline_in(seconds == 0 ? 0 : seconds + ROOT_GRACE_SECONDS);
  send_record(bootstrap, record, record_bytes, deadline);
  TRY(await_answer(bootstrap, deadline));
  const ncclResult_t result =
      receive_answer(bootstrap, records, record_bytes * bootstrap->greeting.rank_count, deadline);
  // The ranks that left may have done so for a cause that the lookout can name.
  if (result == ncclRemoteError) TRY(look_out(bootstrap));
  bootstrap->all_have_come = true;
  return result;
}

void bootstrap_leave(struct bootstrap *bootstrap) {
  if (!bootstrap) return;
  socket_close(bootstrap->socket);
  root_release(bootstrap->root);
  free(bootstrap);
}
