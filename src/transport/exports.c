#include "transport/exports.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/fork.h"
#include "core/log.h"
#include "transport/allocations.h"
#include "transport/errand.h"

// A peer that is stopped must not hold up a call, which can be staged instead. Puts have no other
// way, so a window waits.
enum { OFFER_PATIENCE_MICROSECONDS = 2000000, ANY_RANK = -1 };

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
  bool is_for_window;
  ncclResult_t shortage;  // what kept a window from being shared
  bool stays_to_the_end;  // as nothing tells when its calls have ended
  struct event *calls_done;
  uint64_t capture;  // not 0 if it is shared for one graph, and counts only there
  // Held by the export and by the graph. The first to let go sets it, and the second frees it.
  atomic_bool *tie;
  uint64_t bases[];  // by process
};

static pthread_mutex_t all_exports_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct exports *all_exports;
static _Atomic uint64_t exports_made;

IN_FORKED_CHILD(forget_exports) {
  pthread_mutex_init(&all_exports_mutex, NULL);
  all_exports = NULL;
}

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

static bool hear_answer(struct export *export, struct errand *offer) {
  struct parcel reply;
  errand_await(offer, &reply);
  if (export->is_for_window) export->shortage = errand_result(offer, &reply, "share a window");
  export->bases[offer->process] = reply.number;
  return reply.number != 0;
}

static bool take_ticket(struct export *export, const struct allocation *segment,
                        struct ticket *ticket) {
  const struct device *device = segment->device;
  if (device->backend->memory->export_ticket(device, &segment->mapping, ticket)) return true;
  // Other memory may just not be of a kind that can be shared.
  struct allocation own;
  if (export->is_for_window && allocation_find(segment->mapping.base, &own)) {
    export->shortage = FAIL(ncclSystemError, "cannot get a file descriptor or handle for a window");
  }
  return false;
}

static bool offer_to_peers(const struct shared_board *board, struct export *export,
                           const struct allocation *segment) {
  const struct site *site = board->site;
  struct parcel offer =
      PARCEL(.kind = PARCEL_OFFER, .sender = site->process, .number = export->number,
             .offset = segment->mapping.base - export->base, .whole_bytes = export->whole_bytes);
  if (!take_ticket(export, segment, &offer.ticket)) return false;
  struct errand offers[MAX_RANKS];
  const int64_t deadline = clock_microseconds() + OFFER_PATIENCE_MICROSECONDS;
  int count = 0;
  for (int peer = 0; peer < site->process_count; peer++) {
    if (peer == site->process) continue;
    offers[count] = errand_to(board, peer);
    if (export->is_for_window) {
      offers[count].activity = "sharing a window";
      offers[count].waiter = export->rank;
    } else {
      offers[count].deadline = deadline;
    }
    errand_start(&offers[count++], &offer);
  }
  ticket_discard(&offer.ticket);
  bool accepted = true;
  for (int i = 0; i < count; i++) {
    accepted = accepted && hear_answer(export, &offers[i]);
    errand_drop(&offers[i]);
  }
  return accepted;
}

static void share_segments(const struct shared_board *board, struct export *export) {
  const struct site *site = board->site;
  export->bases[site->process] = (uintptr_t)export->base;
  bool accepted = true;
  struct allocation segment;
  for (size_t done = 0; done < export->whole_bytes; done += segment.mapping.bytes) {
    if (!find_segment(export->device, export->base + done, &segment) ||
        !site_grant(site, segment.device, &segment.mapping)) {
      return;
    }
    accepted = accepted && (site->process_count == 1 || offer_to_peers(board, export, &segment));
  }
  export->granted = true;
  export->reachable = accepted;
}

// Its base is NULL if the memory is of no kind that can be shared.
static struct export *share(const struct shared_board *board, int rank, const void *start,
                            size_t bytes, bool for_window) {
  const struct site *site = board->site;
  struct export *export = calloc(1, sizeof *export + (site->process_count * sizeof(uint64_t)));
  if (!export) return NULL;
  *export = (struct export){.number = ++exports_made,
                            .rank = rank,
                            .device = rank == ANY_RANK ? site->device : site->ranks[rank].device,
                            .start = (uintptr_t)start,
                            .bytes = bytes,
                            .is_for_window = for_window};
  if (find_extent(export)) {
    share_segments(board, export);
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
    if (peer == site->process) continue;
    struct errand errand = errand_to(exports->board, peer);
    errand.deadline = clock_microseconds() + OFFER_PATIENCE_MICROSECONDS;
    errand_start(&errand, &notice);
    errand_drop(&errand);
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
  struct export *export = share(exports->board, rank, buffer, bytes, false);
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
    export = share(exports->board, ANY_RANK, memory.mapping.base, memory.mapping.bytes, false);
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
                        bool for_window, struct export **handle) {
  struct export *export = share(exports->board, rank, buffer, bytes, for_window);
  if (!export) return FAIL_NO_MEMORY();
  if (!export->base) {
    free(export);
    return ncclSuccess;
  }
  const ncclResult_t shortage = export->shortage;
  if (shortage != ncclSuccess) {
    retract(exports, export);
    return shortage;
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
    return add(exports, rank, buffer, bytes, false, handle);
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
  TRY(add(exports, rank, buffer, bytes, true, handle));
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
  export->stays_to_the_end = result != ncclSuccess;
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
    if (export->stays_to_the_end || is_pending(export, export->calls_done)) {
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
