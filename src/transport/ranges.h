// Ranges of addresses, which may overlap, kept so that those around a buffer are found quickly.
#ifndef PARTCCL_TRANSPORT_RANGES_H
#define PARTCCL_TRANSPORT_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct range {
  uintptr_t start;
  uintptr_t end;
  uintptr_t farthest_end;  // of this one and all before it
  void *item;
};

// All zeros is an empty one.
struct ranges {
  struct range *sorted;  // by start
  size_t count;
  size_t capacity;
};

// False if memory ran out.
bool ranges_add(struct ranges *ranges, uintptr_t start, size_t bytes, void *item);
// Those before `index` keep their places.
void ranges_remove(struct ranges *ranges, size_t index);
void ranges_free(struct ranges *ranges);

// Gives each range that holds all of a buffer in turn, and then NULL. `previous` starts as NULL.
const struct range *ranges_next_around(const struct ranges *ranges, const struct range *previous,
                                       const void *buffer, size_t bytes);

#endif
