#include "transport/imports.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "core/clock.h"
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

static struct import *add(struct import **imports, const struct device *device,
                          const struct parcel *offer, bool in_segments) {
  const struct memory_operations *memory = device->backend->memory;
  struct import *import = malloc(sizeof *import);
  if (!import) return NULL;
  *import = (struct import){*imports, offer->sender, offer->number, device, .segments = NULL};
  if ((in_segments
           ? memory->reserve(device, offer->whole_bytes, &import->mapping)
           : memory->import_ticket(device, &offer->ticket, &import->mapping)) != ncclSuccess) {
    free(import);
    return NULL;
  }
  process_lock();
  *imports = import;
  process_unlock();
  return import;
}

static const struct mapping *add_segment(struct import *import, const struct parcel *offer) {
  const struct mapping *whole = &import->mapping;
  if (whole->kind != MAPPING_RESERVED || offer->offset > whole->bytes ||
      offer->ticket.bytes > whole->bytes - offer->offset) {
    return NULL;
  }
  struct segment *segment = malloc(sizeof *segment);
  if (!segment || import->device->backend->memory->import_segment(
                      import->device, &offer->ticket, whole->base + offer->offset,
                      &segment->mapping) != ncclSuccess) {
    free(segment);
    return NULL;
  }
  segment->next = import->segments;
  import->segments = segment;
  return &segment->mapping;
}

uint64_t imports_accept(struct import **imports, const struct site *site,
                        const struct parcel *offer) {
  const bool in_segments = offer->whole_bytes > offer->ticket.bytes;
  struct import *import = offer->offset == 0 ? add(imports, site->device, offer, in_segments)
                                             : find(*imports, offer->sender, offer->number);
  if (!import) return 0;
  const struct mapping *added = in_segments ? add_segment(import, offer) : &import->mapping;
  return added && site_grant(site, site->device, added) ? (uintptr_t)import->mapping.base : 0;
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
