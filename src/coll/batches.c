// Cuts a group's tasks into batches, each of which is one call of one crew.
#include <stdlib.h>
#include <string.h>

#include "coll/fusion.h"
#include "core/error.h"

struct pending {
  struct task **tasks;  // in the order issued
  size_t count;
};

static int gather(const struct pending *pending, size_t first, struct task **batch) {
  const struct task *leader = pending->tasks[first];
  const struct site *site = &leader->seat->crew->transport.site;
  const bool alone = site->process_count == site->rank_count;
  int size = 0;
  for (size_t i = alone ? first : 0; i < (alone ? first + 1 : pending->count); i++) {
    if (tasks_belong_together(pending->tasks[i], leader)) batch[size++] = pending->tasks[i];
  }
  return size;
}

// Whether launching the batch now would take a task past one that must come before it.
static bool overtakes(const struct pending *pending, struct task *const *batch, int size) {
  int passed = 0;
  for (size_t i = 0; passed < size; i++) {
    const struct task *other = pending->tasks[i];
    if (other == batch[passed]) {
      passed++;
      continue;
    }
    for (int j = passed; j < size; j++) {
      if (other->seat == batch[j]->seat || queues_are_one_stream(&other->queue, &batch[j]->queue)) {
        return true;
      }
    }
  }
  return false;
}

// Siblings that share a stream, and were given their calls one rank after the other, all overtake.
static int next_batch(const struct pending *pending, struct task **batch) {
  enum { CANDIDATES = 8 };
  for (size_t first = 0; first < pending->count && first < CANDIDATES; first++) {
    const int size = gather(pending, first, batch);
    if (!overtakes(pending, batch, size)) return size;
  }
  return gather(pending, 0, batch);
}

// Closes the gaps from the front, where they mostly are.
static void remove_batch(struct pending *pending, struct task *const *batch, int size) {
  size_t end = 0;
  while (pending->tasks[end] != batch[size - 1]) end++;
  for (size_t from = end + 1, to = end + 1, left = size; from-- > 0;) {
    if (left > 0 && pending->tasks[from] == batch[left - 1]) {
      left--;
    } else {
      pending->tasks[--to] = pending->tasks[from];
    }
  }
  pending->tasks += size;
  pending->count -= size;
}

ncclResult_t tasks_submit_group(struct task *tasks, size_t count) {
  struct task **storage = (struct task **)malloc(count * sizeof *storage);
  if (!storage) return FAIL_NO_MEMORY();
  for (size_t i = 0; i < count; i++) storage[i] = &tasks[i];
  struct pending pending = {storage, count};
  ncclResult_t first_error = ncclSuccess;
  // One communicator's failure does not keep another's peers waiting.
  struct task *held[MAX_RANKS];
  int held_size = 0;
  do {
    struct task *batch[MAX_RANKS];
    const int size = pending.count > 0 ? next_batch(&pending, batch) : 0;
    if (size > 0) remove_batch(&pending, batch, size);
    if (held_size > 0) {
      if (fusion_append(held, held_size, batch, size)) continue;
      keep_first_error(&first_error, tasks_submit(held, held_size));
    }
    memcpy((void *)held, (const void *)batch, size * sizeof *batch);
    held_size = size;
  } while (held_size > 0);
  free((void *)storage);
  return first_error;
}
