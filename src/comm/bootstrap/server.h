// The root's sockets and event loop.
#ifndef PARTCCL_COMM_BOOTSTRAP_SERVER_H
#define PARTCCL_COMM_BOOTSTRAP_SERVER_H

#include "comm/bootstrap/address.h"
#include "comm/bootstrap/bootstrap.h"

struct server;

// Listens, and fills in the port if that was 0. Unless a rank comes within `timeout_seconds`, the
// server ends by itself. Returns 0 or an errno value.
int server_create(union address *address, const struct job_secret *secret, uint32_t keeper,
                  int timeout_seconds, struct server **created);
// Serves until no rank can need it any more, and ends all connections.
void server_run(struct server *server);
void server_destroy(struct server *server);

// These two are for other threads.
void server_stop(struct server *server);
// If so, server_run returns as soon as any rank leaves.
bool server_heard_all(const struct server *server);

#endif
