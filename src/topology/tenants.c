// Each tenant binds a datagram socket to one of the device's numbered abstract names, which goes
// when the process does. A newcomer sends the others an empty datagram, and they count again.
#include "topology/tenants.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "core/thread.h"

enum { MAX_TENANTS = MAX_RANKS, RECOUNT_MILLISECONDS = 500 };

// Lasts as long as its device.
struct tenancy {
  struct tenancy *next;
  const struct device *device;
  uint64_t key;  // equal in processes that share the device and its scheduler
  atomic_int count;
  atomic_int entries;
  int place;
  int socket;
  pthread_t watcher;
};

struct name {
  struct sockaddr_un address;
  socklen_t bytes;
};

static pthread_mutex_t entry_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tenancy *_Atomic tenancies;

static void lock_entries(void) {
  pthread_mutex_lock(&entry_mutex);
}

static void unlock_entries(void) {
  pthread_mutex_unlock(&entry_mutex);
}

static void give_up_names_in_child(void) {
  for (struct tenancy *tenancy = tenancies; tenancy; tenancy = tenancy->next) {
    if (tenancy->entries > 0) close(tenancy->socket);
  }
  tenancies = NULL;
  unlock_entries();
}

__attribute__((constructor)) static void hold_entries_across_fork(void) {
  pthread_atfork(lock_entries, unlock_entries, give_up_names_in_child);
}

static struct tenancy *find(const struct device *device) {
  struct tenancy *tenancy = tenancies;
  while (tenancy && tenancy->device != device) tenancy = tenancy->next;
  return tenancy;
}

static struct name name_of(const struct tenancy *tenancy, int place) {
  struct name name = {.address.sun_family = AF_UNIX};
  char *path = name.address.sun_path;
  name.bytes = offsetof(struct sockaddr_un, sun_path) + 1 +
               snprintf(path + 1, sizeof name.address.sun_path - 1,
                        "partccl-tenant-%016" PRIx64 "-%d", tenancy->key, place);
  return name;
}

static int open_socket(void) {
  return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool reach(int probe, const struct tenancy *tenancy, int place) {
  const struct name name = name_of(tenancy, place);
  return connect(probe, (const struct sockaddr *)&name.address, name.bytes) == 0;
}

// Without a descriptor to spare, the old number stands until the next round.
static void recount(struct tenancy *tenancy, bool announces_arrival) {
  const int probe = open_socket();
  if (probe < 0) return;
  int count = 1;
  for (int place = 0; place < MAX_TENANTS; place++) {
    if (place == tenancy->place || !reach(probe, tenancy, place)) continue;
    count++;
    if (announces_arrival) send(probe, "", 0, MSG_NOSIGNAL);
  }
  close(probe);
  tenancy->count = count;
}

static void *watch(void *argument) {
  struct tenancy *tenancy = argument;
  for (;;) {
    poll(&(struct pollfd){tenancy->socket, POLLIN, 0}, 1, RECOUNT_MILLISECONDS);
    char nothing = 0;
    for (int i = 0; i < MAX_TENANTS && recv(tenancy->socket, &nothing, 1, 0) >= 0; i++) continue;
    if (tenancy->entries == 0) return NULL;
    recount(tenancy, false);
  }
}

static ncclResult_t take_place(struct tenancy *tenancy) {
  for (tenancy->place = 0; tenancy->place < MAX_TENANTS; tenancy->place++) {
    const struct name name = name_of(tenancy, tenancy->place);
    if (bind(tenancy->socket, (const struct sockaddr *)&name.address, name.bytes) == 0)
      return ncclSuccess;
    if (errno != EADDRINUSE) return FAIL_SYSTEM(errno, "cannot name a Unix socket");
  }
  return FAIL(ncclInvalidUsage, "%d processes have ranks on GPU %s already, which is the limit",
              MAX_TENANTS, tenancy->device->bus_id);
}

static ncclResult_t move_in(struct tenancy *tenancy) {
  tenancy->socket = open_socket();
  if (tenancy->socket < 0) return FAIL_SYSTEM(errno, "cannot open a Unix socket");
  ncclResult_t result = take_place(tenancy);
  if (result == ncclSuccess) {
    recount(tenancy, true);
    result = thread_start(&tenancy->watcher, "tenants", watch, tenancy);
  }
  if (result != ncclSuccess) close(tenancy->socket);
  return result;
}

static void move_out(struct tenancy *tenancy) {
  const struct name own = name_of(tenancy, tenancy->place);
  sendto(tenancy->socket, "", 0, MSG_NOSIGNAL, (const struct sockaddr *)&own.address, own.bytes);
  pthread_join(tenancy->watcher, NULL);
  close(tenancy->socket);
  tenancy->count = 1;
}

static uint64_t key_of(const struct device *device) {
  char identity[ERROR_TEXT_BYTES] = "";
  struct text text = TEXT_IN(identity);
  text_append(&text, "%u %" PRIu64 " %.*s ", geteuid(), device->scheduler, BUS_ID_BYTES,
              device->bus_id);
  for (int i = 0; i < UUID_BYTES; i++) text_append(&text, "%02x", device->uuid[i]);
  return hash_text(identity);
}

static ncclResult_t enter(const struct device *device) {
  struct tenancy *tenancy = find(device);
  if (!tenancy) {
    tenancy = malloc(sizeof *tenancy);
    if (!tenancy) return FAIL_NO_MEMORY();
    *tenancy = (struct tenancy){tenancies, device, key_of(device), .count = 1};
    tenancies = tenancy;
  }
  const ncclResult_t result = tenancy->entries++ == 0 ? move_in(tenancy) : ncclSuccess;
  if (result != ncclSuccess) tenancy->entries--;
  return result;
}

ncclResult_t tenants_enter(const struct device *device) {
  if (device->backend->kind == BACKEND_CPU || device->scheduler == 0) return ncclSuccess;
  lock_entries();
  const ncclResult_t result = enter(device);
  unlock_entries();
  return result;
}

void tenants_leave(const struct device *device) {
  lock_entries();
  struct tenancy *tenancy = find(device);
  if (tenancy && --tenancy->entries == 0) move_out(tenancy);
  unlock_entries();
}

int tenants_count(const struct device *device) {
  const struct tenancy *tenancy = find(device);
  return tenancy ? atomic_load_explicit(&tenancy->count, memory_order_relaxed) : 1;
}

void tenants_recount(const struct device *device) {
  struct tenancy *tenancy = find(device);
  if (tenancy) recount(tenancy, false);
}
