#include "transport/bulletin.h"

#include <sched.h>

typedef uint64_t __attribute__((may_alias)) any_word;

void bulletin_copy(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes / sizeof(any_word); i++) {
    __atomic_store_n((any_word *)to + i,
                     __atomic_load_n((const any_word *)from + i, __ATOMIC_ACQUIRE),
                     __ATOMIC_RELEASE);
  }
}

void bulletin_post_standing(struct bulletin_rank *rank, const struct standing *standing) {
  __atomic_fetch_add(&rank->edition, 1, __ATOMIC_ACQ_REL);
  bulletin_copy(&rank->standing, standing, sizeof *standing);
  __atomic_fetch_add(&rank->edition, 1, __ATOMIC_ACQ_REL);
}

struct standing bulletin_standing(const struct bulletin_rank *rank) {
  enum { ATTEMPTS = 4 };
  struct standing standing;
  for (int i = 0; i < ATTEMPTS; i++) {
    const uint64_t edition = __atomic_load_n(&rank->edition, __ATOMIC_ACQUIRE);
    bulletin_copy(&standing, &rank->standing, sizeof standing);
    standing.activity[HOST_ACTIVITY_BYTES - 1] = '\0';
    if (edition % 2 == 0 && BULLETIN_READ(rank->edition) == edition) return standing;
    sched_yield();
  }
  return (struct standing){.seen_at = standing.seen_at};
}
