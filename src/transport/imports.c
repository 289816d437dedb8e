#include "transport/imports.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/clock.h"
#include "core/error.h"
#include "core/thread.h"

enum { LONGEST_DELAY_MICROSECONDS = 1000000 };

struct segment {
  struct segment *next;
  struct mapping mapping;
};

// The list changes under the process's lock, so that other threads can search it.
struct import {
  struct import *next;
  int sender;
  uint64_t number;
  const struct device *device;
  struct mapping mapping;  // a reservation, if there are segments
  struct segment *segments;
  _Atomic int64_t retracted_at;  // 0 while it is in use
  atomic_int holders;
};

static struct import *find(struct import *import, int sender, uint64_t number) {
  while (import && !(import->sender == sender && import->number == number)) import = import->next;
  return import;
}

static void release(struct import *import) {
  const struct device *device = import->device;
  while (import->segments) {
    struct segment *segment = import->segments;
    import->segments = segment->next;
    device->backend->memory->release(device, &segment->mapping);
    free(segment);
  }
  device->backend->memory->release(device, &import->mapping);
  free(import);
}

static ncclResult_t add(struct import **imports, const struct device *device,
                        const struct parcel *offer, bool in_segments) {
  const struct memory_operations *memory = device->backend->memory;
  struct import *import = malloc(sizeof *import);
  if (!import) return FAIL_NO_MEMORY();
  *import = (struct import){*imports, offer->sender, offer->number, device, .segments = NULL};
  const ncclResult_t result = in_segments
                                  ? memory->reserve(device, offer->whole_bytes, &import->mapping)
                                  : memory->import_ticket(device, &offer->ticket, &import->mapping);
  if (result != ncclSuccess) {
    free(import);
    return result;
  }
  process_lock();
  *imports = import;
  process_unlock();
  return ncclSuccess;
}

static bool has_place_for(const struct import *import, const struct parcel *offer) {
  const struct mapping *whole = &import->mapping;
  return whole->kind == MAPPING_RESERVED && offer->offset <= whole->bytes &&
         offer->ticket.bytes <= whole->bytes - offer->offset;
}

static ncclResult_t add_segment(struct import *import, const struct parcel *offer) {
  struct segment *segment = malloc(sizeof *segment);
  if (!segment) return FAIL_NO_MEMORY();
  const ncclResult_t result = import->device->backend->memory->import_segment(
      import->device, &offer->ticket, import->mapping.base + offer->offset, &segment->mapping);
  if (result != ncclSuccess) {
    free(segment);
    return result;
  }
  segment->next = import->segments;
  import->segments = segment;
  return ncclSuccess;
}

ncclResult_t imports_accept(struct import **imports, const struct site *site,
                            const struct parcel *offer, uint64_t *address) {
  *address = 0;
  const bool in_segments = offer->whole_bytes > offer->ticket.bytes;
  if (offer->offset == 0) TRY(add(imports, site->device, offer, in_segments));
  struct import *import = find(*imports, offer->sender, offer->number);
  if (!import || (in_segments && !has_place_for(import, offer))) return ncclSuccess;
  if (in_segments) TRY(add_segment(import, offer));
  const struct mapping *added = in_segments ? &import->segments->mapping : &import->mapping;
  if (site_grant(site, site->device, added)) *address = (uintptr_t)import->mapping.base;
  return ncclSuccess;
}

void imports_retract(struct import **imports, const struct parcel *notice) {
  struct import *import = find(*imports, notice->sender, notice->number);
  if (import) import->retracted_at = clock_microseconds();
}

static bool unlink_unless_held(struct import **link) {
  process_lock();
  const bool unheld = (*link)->holders == 0;
  if (unheld) *link = (*link)->next;
  process_unlock();
  return unheld;
}

void imports_tidy(struct import **imports, bool (*is_idle)(void *context), void *context) {
  while (*imports) {
    struct import *import = *imports;
    if (import->retracted_at != 0 &&
        (import->mapping.kind != MAPPING_BY_IPC || is_idle(context) ||
         clock_microseconds() - import->retracted_at > LONGEST_DELAY_MICROSECONDS) &&
        unlink_unless_held(imports)) {
      release(import);
    } else {
      imports = &import->next;
    }
  }
}

void imports_release(struct import **imports) {
  while (*imports) {
    struct import *import = *imports;
    *imports = import->next;
    release(import);
  }
}

struct import *imports_hold(struct import **imports, int sender, uint64_t number) {
  process_lock();
  struct import *import = find(*imports, sender, number);
  if (import) import->holders++;
  process_unlock();
  return import;
}

void import_let_go(struct import *import) {
  import->holders--;
}

char *import_base(const struct import *import) {
  return import->mapping.base;
}

bool import_is_retracted(const struct import *import) {
  return import->retracted_at != 0;
}
