// A rank's connection to the root, and its waits on that.
#ifndef PARTCCL_COMM_BOOTSTRAP_LINE_H
#define PARTCCL_COMM_BOOTSTRAP_LINE_H

#include "comm/bootstrap/unique_id.h"
#include "comm/bootstrap/wire.h"

struct line {
  struct unique_id id;  // its keeper is learnt from the root too
  struct greeting greeting;
  struct lookout lookout;  // asked during every wait, none of which has a limit of its own
  int socket;              // -1 while not connected
  unsigned generation;     // of the process that it belongs to
  uint64_t nonce;
  struct root *root;  // if it runs in this process
  int losses;         // of connections, before the welcome
  bool is_welcome;
};

struct keeper_text {
  char chars[48];
};

// Connects and greets, if the root is there yet.
ncclResult_t line_open(struct line *line);
// Waits for the root to be there, and to show that it has the secret.
ncclResult_t line_await_welcome(struct line *line);
// A failure shows at the next read, as the root may have sent its cause before it closed.
void line_send(const struct line *line, enum message_kind kind, const void *data, size_t bytes);
ncclResult_t line_receive(struct line *line, void *data, size_t bytes);
// For what no root of this job would send.
ncclResult_t line_fail_as_foreign(const struct line *line);
// Who runs the root.
struct keeper_text line_keeper(const struct line *line);
// Gives the root the cause first, unless that is NULL. Can be repeated.
void line_hang_up(struct line *line, const char *cause);
void line_close(struct line *line);
// In place of all these: gives the root the cause, if it can be reached.
void line_decline(struct line *line, const char *cause);

#endif
