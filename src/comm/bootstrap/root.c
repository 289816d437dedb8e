#include "comm/bootstrap/root.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "comm/bootstrap/server.h"
#include "core/error.h"
#include "core/log.h"
#include "core/thread.h"

struct root {
  struct job_secret secret;
  struct server *server;
  pthread_t thread;
  // Under the lock:
  LIST_ENTRY(root) link;
  int holders;
  bool served;
  bool claimed;  // by a thread that will join and free it, or by the parent process
};

static LIST_HEAD(, root) roots;
static pthread_mutex_t roots_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_roots(void) {
  pthread_mutex_lock(&roots_mutex);
}

static void unlock_roots(void) {
  pthread_mutex_unlock(&roots_mutex);
}

static void disown_roots_in_child(void) {
  for (struct root *root = LIST_FIRST(&roots); root; root = LIST_NEXT(root, link))
    root->claimed = true;
  unlock_roots();
}

// Programs often fork their ranks just after making the id.
__attribute__((constructor)) static void hold_roots_across_fork(void) {
  pthread_atfork(lock_roots, unlock_roots, disown_roots_in_child);
}

static void free_root(struct root *root) {
  lock_roots();
  LIST_REMOVE(root, link);
  unlock_roots();
  server_destroy(root->server);
  free(root);
}

static void join_and_free(struct root *root) {
  pthread_join(root->thread, NULL);
  free_root(root);
}

static void *run_root(void *argument) {
  struct root *root = argument;
  server_run(root->server);
  lock_roots();
  root->served = true;
  const bool alone = root->holders == 0 && !root->claimed;
  root->claimed |= alone;
  unlock_roots();
  if (alone) {
    pthread_detach(pthread_self());
    free_root(root);
  }
  return NULL;
}

static ncclResult_t launch(struct root *root, union address *address, uint32_t keeper,
                           int timeout_seconds) {
  const int error = server_create(address, &root->secret, keeper, timeout_seconds, &root->server);
  if (error == EADDRINUSE && address_is_local(address)) return ncclInProgress;
  if (error != 0) {
    return FAIL_SYSTEM(error, "cannot listen for the other ranks on %s",
                       address_name(address).chars);
  }
  INFO(SUBSYS_BOOTSTRAP, "Bootstrap: listening on %s", address_name(address).chars);
  const ncclResult_t result = thread_start(&root->thread, "root", run_root, root);
  if (result != ncclSuccess) server_destroy(root->server);
  return result;
}

// Under the lock, so that a rank of this process that has connected always finds its root.
ncclResult_t root_start(union address *address, const struct job_secret *secret, uint32_t keeper,
                        int timeout_seconds) {
  struct root *root = malloc(sizeof *root);
  if (!root) return FAIL_NO_MEMORY();
  *root = (struct root){.secret = *secret};
  lock_roots();
  const ncclResult_t result = launch(root, address, keeper, timeout_seconds);
  if (result == ncclSuccess) LIST_INSERT_HEAD(&roots, root, link);
  unlock_roots();
  if (result != ncclSuccess) free(root);
  return result;
}

static struct root *find_root(const struct job_secret *secret) {
  for (struct root *root = LIST_FIRST(&roots); root; root = LIST_NEXT(root, link)) {
    if (!root->claimed && secrets_equal(&root->secret, secret)) return root;
  }
  return NULL;
}

struct root *root_hold(const struct job_secret *secret) {
  lock_roots();
  struct root *root = find_root(secret);
  if (root) root->holders++;
  unlock_roots();
  return root;
}

void root_release(struct root *root) {
  if (!root) return;
  lock_roots();
  const bool claimed = --root->holders == 0 && (root->served || server_heard_all(root->server));
  root->claimed = claimed;
  unlock_roots();
  if (claimed) join_and_free(root);
}

void root_discard(const struct job_secret *secret) {
  lock_roots();
  struct root *root = find_root(secret);
  const bool claimed = root && root->holders == 0;
  if (claimed) root->claimed = true;
  unlock_roots();
  if (!claimed) return;
  server_stop(root->server);
  join_and_free(root);
}
