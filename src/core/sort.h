#ifndef PARTCCL_CORE_SORT_H
#define PARTCCL_CORE_SORT_H

#include <stdlib.h>

// As qsort, for what is mostly in order already, where qsort would be much of a small call's time.
static inline void sort_if_needed(void *array, size_t count, size_t element_bytes,
                                  int (*compare)(const void *, const void *)) {
  for (size_t i = 1; i < count; i++) {
    const char *element = (const char *)array + (i * element_bytes);
    if (compare(element - element_bytes, element) <= 0) continue;
    qsort(array, count, element_bytes, compare);
    return;
  }
}

#endif
