#include "transport/ranges.h"

#include <stdlib.h>
#include <string.h>

static size_t count_starts_up_to(const struct ranges *ranges, uintptr_t address) {
  size_t low = 0;
  for (size_t high = ranges->count; low < high;) {
    const size_t middle = (low + high) / 2;
    if (ranges->sorted[middle].start <= address) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static void update_from(const struct ranges *ranges, size_t index) {
  uintptr_t farthest = index > 0 ? ranges->sorted[index - 1].farthest_end : 0;
  for (; index < ranges->count; index++) {
    struct range *range = &ranges->sorted[index];
    if (range->end > farthest) farthest = range->end;
    range->farthest_end = farthest;
  }
}

bool ranges_add(struct ranges *ranges, uintptr_t start, size_t bytes, void *item) {
  if (ranges->count == ranges->capacity) {
    const size_t capacity = (2 * ranges->capacity) + 1;
    struct range *sorted = reallocarray(ranges->sorted, capacity, sizeof *sorted);
    if (!sorted) return false;
    ranges->sorted = sorted;
    ranges->capacity = capacity;
  }
  const size_t index = count_starts_up_to(ranges, start);
  struct range *place = &ranges->sorted[index];
  memmove(place + 1, place, (ranges->count++ - index) * sizeof *place);
  *place = (struct range){start, start + bytes, .item = item};
  update_from(ranges, index);
  return true;
}

void ranges_remove(struct ranges *ranges, size_t index) {
  struct range *place = &ranges->sorted[index];
  memmove(place, place + 1, (--ranges->count - index) * sizeof *place);
  update_from(ranges, index);
}

void ranges_free(struct ranges *ranges) {
  free(ranges->sorted);
  *ranges = (struct ranges){0};
}

const struct range *ranges_next_around(const struct ranges *ranges, const struct range *previous,
                                       const void *buffer, size_t bytes) {
  const uintptr_t start = (uintptr_t)buffer;
  if (bytes > UINTPTR_MAX - start) return NULL;
  size_t index = previous ? (size_t)(previous - ranges->sorted) : count_starts_up_to(ranges, start);
  while (index > 0 && ranges->sorted[index - 1].farthest_end >= start + bytes) {
    const struct range *range = &ranges->sorted[--index];
    if (range->end >= start + bytes) return range;
  }
  return NULL;
}
