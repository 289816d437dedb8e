#include "transport/exports.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/log.h"
#include "transport/allocations.h"

enum {
  // A peer that is stopped must not hold up a call, which can be staged instead.
  OFFER_PATIENCE_MICROSECONDS = 2000000,
  // Puts have no other way.
  WINDOW_PATIENCE_MICROSECONDS = 120000000,
  ANY_RANK = -1
};

struct export {
  struct export *next;
  uint64_t number;
  int rank;  // that registered it; ANY_RANK for an allocation
  const struct device *device;
  char *base;  // of the whole segments around the buffer
  size_t whole_bytes;
  uintptr_t start;  // of the part that counts as shared
  size_t bytes;
  bool granted;  // to the devices of this process
  bool reachable;
  struct event *calls_done;
  uint64_t capture;  // not 0 if it is shared for one graph, and counts only there
  // Held by the export and by the graph. The first to let go sets it, and the second frees it.
  atomic_bool *tie;
  uint64_t bases[];  // by process
};

static pthread_mutex_t all_exports_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct exports *all_exports;
static _Atomic uint64_t exports_made;

static bool covers(uintptr_t start, size_t bytes, const void *buffer, size_t buffer_bytes) {
  const uintptr_t offset = (uintptr_t)buffer - start;
  return offset < bytes && buffer_bytes <= bytes - offset;
}

static bool find_segment(const struct device *device, const char *address,
                         struct allocation *segment) {
  if (allocation_find(address, segment)) return segment->device->backend == device->backend;
  segment->device = device;
  return device->backend->memory->find(device, address, &segment->mapping) &&
         covers((uintptr_t)segment->mapping.base, segment->mapping.bytes, address, 1);
}

// Only descriptors can be mapped at a chosen address, and so one after another.
static bool find_extent(struct export *export) {
  const char *start = (const char *)export->start;
  struct allocation segment;
  if (!find_segment(export->device, start, &segment)) return false;
  export->base = segment.mapping.base;
  export->whole_bytes = segment.mapping.bytes;
  while (!covers((uintptr_t)export->base, export->whole_bytes, start, export->bytes)) {
    const char *end = export->base + export->whole_bytes;
    if (segment.mapping.kind != MAPPING_BY_DESCRIPTOR ||
        !find_segment(export->device, end, &segment) || segment.mapping.base != end ||
        segment.mapping.kind != MAPPING_BY_DESCRIPTOR) {
      return false;
    }
    export->whole_bytes += segment.mapping.bytes;
  }
  return true;
}

static bool offer_to_peers(const struct site *site, struct export *export,
                           const struct allocation *segment, int64_t patience) {
  const struct device *device = segment->device;
  struct parcel offer =
      PARCEL(.kind = PARCEL_OFFER, .sender = site->process, .number = export->number,
             .offset = segment->mapping.base - export->base, .whole_bytes = export->whole_bytes);
  if (!device->backend->memory->export_ticket(device, &segment->mapping, &offer.ticket))
    return false;
  int connections[MAX_RANKS];
  const int processes = site->process_count;
  for (int peer = 0; peer < processes; peer++) {
    connections[peer] = peer == site->process ? -1 : courier_request(&site->couriers[peer], &offer);
  }
  ticket_discard(&offer.ticket);

  const int64_t deadline = clock_microseconds() + patience;
  bool accepted = true;
  for (int peer = 0; peer < processes; peer++) {
    if (peer == site->process) continue;
    struct parcel reply = PARCEL();
    accepted &= courier_await_reply(connections[peer], deadline, &reply) && reply.number != 0;
    export->bases[peer] = reply.number;
  }
  return accepted;
}

static void share_segments(const struct site *site, struct export *export, int64_t patience) {
  export->bases[site->process] = (uintptr_t)export->base;
  bool accepted = true;
  struct allocation segment;
  for (size_t done = 0; done < export->whole_bytes; done += segment.mapping.bytes) {
    if (!find_segment(export->device, export->base + done, &segment) ||
        !site_grant(site, segment.device, &segment.mapping)) {
      return;
    }
    accepted =
        accepted && (site->process_count == 1 || offer_to_peers(site, export, &segment, patience));
  }
  export->granted = true;
  export->reachable = accepted;
}

// Its base is NULL if the memory is of no kind that can be shared.
static struct export *share(const struct site *site, int rank, const void *start, size_t bytes,
                            int64_t patience) {
  struct export *export = calloc(1, sizeof *export + (site->process_count * sizeof(uint64_t)));
  if (!export) return NULL;
  *export = (struct export){.number = ++exports_made,
                            .rank = rank,
                            .device = rank == ANY_RANK ? site->device : site->ranks[rank].device,
                            .start = (uintptr_t)start,
                            .bytes = bytes};
  if (find_extent(export)) {
    share_segments(site, export, patience);
    INFO(SUBSYS_REG, "%zu bytes at %p %s", bytes, start,
         export->reachable ? "are shared with all peers" : "could not be shared");
  } else {
    export->base = NULL;
    INFO(SUBSYS_REG, "%zu bytes at %p are not of a kind that can be shared", bytes, start);
  }
  return export;
}

static void untie(void *tie) {
  if (atomic_exchange((atomic_bool *)tie, true)) free(tie);
}

// After a failure a late peer may still touch the buffer, so it keeps its mapping to the end.
static void retract(const struct exports *exports, struct export *export) {
  const struct site *site = exports->board->site;
  const struct parcel notice =
      PARCEL(.kind = PARCEL_RETRACT, .sender = site->process, .number = export->number);
  for (int peer = 0; peer < site->process_count && !board_has_failed(exports->board); peer++) {
    const int connection =
        peer == site->process ? -1 : courier_request(&site->couriers[peer], &notice);
    if (connection >= 0) close(connection);
  }
  const struct device *device = export->device;
  if (export->calls_done) device->backend->streams->destroy_event(device, export->calls_done);
  if (export->tie) untie(export->tie);
  free(export);
}

static void retract_all(const struct exports *exports, struct export *list) {
  while (list) {
    struct export *next = list->next;
    retract(exports, list);
    list = next;
  }
}

// Gives NULL, and retracts it, if memory runs out.
static struct export *enlist(struct exports *exports, struct export *export) {
  if (!export || ranges_add(&exports->live, export->start, export->bytes, export)) return export;
  retract(exports, export);
  return NULL;
}

// Removes the live exports that match, and gives them as a list.
static struct export *take_live(struct exports *exports,
                                bool (*matches)(const struct export *export, const void *key),
                                const void *key) {
  struct export *taken = NULL;
  for (size_t i = exports->live.count; i-- > 0;) {
    struct export *export = exports->live.sorted[i].item;
    if (!matches(export, key)) continue;
    ranges_remove(&exports->live, i);
    export->next = taken;
    taken = export;
  }
  return taken;
}

void exports_open(struct exports *exports, const struct shared_board *board) {
  pthread_mutex_lock(&all_exports_mutex);
  *exports = (struct exports){all_exports, board, PTHREAD_MUTEX_INITIALIZER,
                              .retiring_mutex = PTHREAD_MUTEX_INITIALIZER};
  all_exports = exports;
  pthread_mutex_unlock(&all_exports_mutex);
}

void exports_close(struct exports *exports) {
  if (!exports->board) return;
  pthread_mutex_lock(&all_exports_mutex);
  struct exports **link = &all_exports;
  while (*link != exports) link = &(*link)->next;
  *link = exports->next;
  pthread_mutex_unlock(&all_exports_mutex);
  for (size_t i = 0; i < exports->live.count; i++) retract(exports, exports->live.sorted[i].item);
  ranges_free(&exports->live);
  retract_all(exports, exports->retiring);
}

// The newest, as an older one may be of memory that was freed without being deregistered.
static struct export *find_live(const struct exports *exports, int rank, uint64_t capture,
                                const void *buffer, size_t bytes) {
  struct export *newest = NULL;
  const struct range *range = NULL;
  while ((range = ranges_next_around(&exports->live, range, buffer, bytes))) {
    struct export *export = range->item;
    if ((export->rank == rank || export->rank == ANY_RANK) &&
        (export->capture == 0 || export->capture == capture) &&
        (!newest || export->number > newest->number)) {
      newest = export;
    }
  }
  return newest;
}

// A graph's buffers must outlast its replays, so a mapping that only they use is never stale.
static struct export *share_for_graph(struct exports *exports, int rank, const struct queue *queue,
                                      const void *buffer, size_t bytes) {
  const struct stream_operations *streams = queue->device->backend->streams;
  if (!streams->await_graph_end || exports->board->site->process_count == 1) return NULL;
  struct export *export =
      share(exports->board->site, rank, buffer, bytes, OFFER_PATIENCE_MICROSECONDS);
  if (!export || !export->base) {
    free(export);
    return NULL;
  }
  export->tie = calloc(1, sizeof *export->tie);
  if (!export->tie || !streams->await_graph_end(queue, untie, export->tie)) {
    retract(exports, export);
    return NULL;
  }
  export->capture = queue->capture;
  // The graph's other calls are likely to use the same allocation.
  export->start = (uintptr_t)export->base;
  export->bytes = export->whole_bytes;
  return enlist(exports, export);
}

bool exports_locate(struct exports *exports, int rank, const struct queue *capturing,
                    const void *buffer, size_t bytes, uint64_t *addresses) {
  pthread_mutex_lock(&exports->live_mutex);
  struct export *export =
      find_live(exports, rank, capturing ? capturing->capture : 0, buffer, bytes);
  struct allocation memory;
  if (!export && allocation_find(buffer, &memory) &&
      covers((uintptr_t)memory.mapping.base, memory.mapping.bytes, buffer, bytes)) {
    export = share(exports->board->site, ANY_RANK, memory.mapping.base, memory.mapping.bytes,
                   OFFER_PATIENCE_MICROSECONDS);
    export = enlist(exports, export);
  }
  if (!export && capturing) export = share_for_graph(exports, rank, capturing, buffer, bytes);
  const bool reachable = export && export->reachable;
  for (int process = 0; reachable && process < exports->board->site->process_count; process++) {
    addresses[process] = export->bases[process] + ((uintptr_t)buffer - (uintptr_t)export->base);
  }
  pthread_mutex_unlock(&exports->live_mutex);
  return reachable;
}

static ncclResult_t add(struct exports *exports, int rank, const void *buffer, size_t bytes,
                        int64_t patience, struct export **handle) {
  struct export *export = share(exports->board->site, rank, buffer, bytes, patience);
  if (!export) return FAIL_NO_MEMORY();
  if (!export->base) {
    free(export);
    return ncclSuccess;
  }
  pthread_mutex_lock(&exports->live_mutex);
  *handle = enlist(exports, export);
  pthread_mutex_unlock(&exports->live_mutex);
  return *handle ? ncclSuccess : FAIL_NO_MEMORY();
}

ncclResult_t exports_register(struct exports *exports, int rank, const void *buffer, size_t bytes,
                              struct export **handle) {
  *handle = NULL;
  struct allocation memory;
  if (!allocation_find(buffer, &memory) ||
      !covers((uintptr_t)memory.mapping.base, memory.mapping.bytes, buffer, bytes)) {
    return add(exports, rank, buffer, bytes, OFFER_PATIENCE_MICROSECONDS, handle);
  }
  // Shared now rather than in a call, and for as long as it lives.
  uint64_t addresses[MAX_RANKS];
  exports_locate(exports, rank, NULL, buffer, bytes, addresses);
  return ncclSuccess;
}

ncclResult_t exports_register_window(struct exports *exports, int rank, const void *buffer,
                                     size_t bytes, struct export **handle,
                                     struct export_terms *terms) {
  *handle = NULL;
  TRY(add(exports, rank, buffer, bytes, WINDOW_PATIENCE_MICROSECONDS, handle));
  const struct export *export = *handle;
  if (export) {
    *terms = (struct export_terms){export->number, (const char *)buffer - export->base,
                                   export->granted, export->reachable};
  }
  return ncclSuccess;
}

static bool is_pending(const struct export *export, struct event *event) {
  const struct device *device = export->device;
  return event && device->backend->streams->query_event(device, event) == ncclInProgress;
}

static ncclResult_t retire_after(struct exports *exports, struct export *export,
                                 struct event *calls_done) {
  const struct device *device = export->device;
  ncclResult_t result = device->backend->streams->create_event(device, &export->calls_done);
  if (result == ncclSuccess) {
    result = device->backend->streams->copy_event(device, calls_done, export->calls_done);
  }
  pthread_mutex_lock(&exports->retiring_mutex);
  export->next = exports->retiring;
  exports->retiring = export;
  pthread_mutex_unlock(&exports->retiring_mutex);
  return result;
}

static bool has_handle(const struct export *export, const void *handle) {
  return export == handle;
}

ncclResult_t exports_deregister(struct exports *exports, const struct export *handle,
                                struct event *calls_done) {
  pthread_mutex_lock(&exports->live_mutex);
  struct export *export = take_live(exports, has_handle, handle);
  pthread_mutex_unlock(&exports->live_mutex);
  if (!export) {
    return FAIL(ncclInvalidArgument, "%p is not a registration with this communicator",
                (const void *)handle);
  }
  if (exports->board->site->process_count > 1 && is_pending(export, calls_done)) {
    return retire_after(exports, export, calls_done);
  }
  retract(exports, export);
  return ncclSuccess;
}

static bool is_of_ended_graph(const struct export *export, const void *unused) {
  (void)unused;
  return export->tie && *export->tie;
}

static void retract_ended_graphs(struct exports *exports) {
  if (pthread_mutex_trylock(&exports->live_mutex) != 0) return;
  struct export *ended = take_live(exports, is_of_ended_graph, NULL);
  pthread_mutex_unlock(&exports->live_mutex);
  retract_all(exports, ended);
}

void exports_tidy(struct exports *exports) {
  retract_ended_graphs(exports);
  pthread_mutex_lock(&exports->retiring_mutex);
  for (struct export **link = &exports->retiring; *link;) {
    struct export *export = *link;
    if (is_pending(export, export->calls_done)) {
      link = &export->next;
    } else {
      *link = export->next;
      retract(exports, export);
    }
  }
  pthread_mutex_unlock(&exports->retiring_mutex);
}

static bool is_of_allocation(const struct export *export, const void *base) {
  return export->rank == ANY_RANK && export->start == (uintptr_t)base;
}

void exports_forget_allocation(const void *base) {
  pthread_mutex_lock(&all_exports_mutex);
  for (struct exports *exports = all_exports; exports; exports = exports->next) {
    pthread_mutex_lock(&exports->live_mutex);
    struct export *forgotten = take_live(exports, is_of_allocation, base);
    pthread_mutex_unlock(&exports->live_mutex);
    retract_all(exports, forgotten);
  }
  pthread_mutex_unlock(&all_exports_mutex);
}
