#include "transport/allocations.h"

#include <search.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/thread.h"

static void *tree;

// Overlapping ranges are equal.
static int compare(const void *left, const void *right) {
  const struct mapping *a = &((const struct allocation *)left)->mapping;
  const struct mapping *b = &((const struct allocation *)right)->mapping;
  if ((uintptr_t)a->base + a->bytes <= (uintptr_t)b->base) return -1;
  return (uintptr_t)b->base + b->bytes <= (uintptr_t)a->base;
}

static struct allocation *entry_at(const void *address) {
  const struct allocation probe = {.mapping = {.base = (char *)address, .bytes = 1}};
  struct allocation **node = (struct allocation **)tfind(&probe, &tree, compare);
  return node ? *node : NULL;
}

ncclResult_t allocation_create(const struct device *device, size_t bytes, void **base) {
  struct allocation made = {.device = device, .holders = 1};
  TRY(device->backend->memory->allocate(device, bytes, MEMORY_FOR_USER, &made.mapping));
  struct allocation *entry = malloc(sizeof *entry);
  if (entry) *entry = made;
  process_lock();
  const bool recorded = entry && tsearch(entry, &tree, compare);
  process_unlock();
  if (!recorded) {
    free(entry);
    device->backend->memory->release(device, &made.mapping);
    return FAIL_NO_MEMORY();
  }
  *base = made.mapping.base;
  return ncclSuccess;  // NOLINT(clang-analyzer-unix.Malloc): the tree holds the entry
}

bool allocation_find(const void *address, struct allocation *allocation) {
  process_lock();
  const struct allocation *entry = entry_at(address);
  if (entry) *allocation = *entry;
  process_unlock();
  return entry != NULL;
}

struct allocation *allocation_take(const void *base) {
  process_lock();
  struct allocation *entry = entry_at(base);
  if (entry && entry->mapping.base != base) entry = NULL;
  if (entry) tdelete(entry, &tree, compare);
  process_unlock();
  return entry;
}

struct allocation *allocation_hold(const void *address) {
  process_lock();
  struct allocation *entry = entry_at(address);
  if (entry) entry->holders++;
  process_unlock();
  return entry;
}

void allocation_let_go(struct allocation *allocation) {
  process_lock();
  const bool last = --allocation->holders == 0;
  process_unlock();
  if (!last) return;
  allocation->device->backend->memory->release(allocation->device, &allocation->mapping);
  free(allocation);
}
