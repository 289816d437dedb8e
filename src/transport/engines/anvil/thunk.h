// Engine-pinned SDMA queues, made through libhsakmt by a module that is opened at run time.
#ifndef PARTCCL_TRANSPORT_ENGINES_ANVIL_THUNK_H
#define PARTCCL_TRANSPORT_ENGINES_ANVIL_THUNK_H

#include <stdbool.h>
#include <stdint.h>

struct text;

struct thunk_queue {
  uint64_t id;
  uint32_t ring_bytes;
  uint32_t *ring;
  uint64_t *read_pointer;
  uint64_t *write_pointer;
  uint64_t *doorbell;
  bool doorbell_is_on_gpu;
};

// A function that can fail returns NULL, or a constant text that says why it failed.
struct thunk {
  // Called once, by thunk_load.
  const char *(*start)(void);
  const char *(*create_queue)(uint32_t gpu_id, int engine, uint32_t ring_bytes,
                              struct thunk_queue *queue);
  void (*destroy_queue)(const struct thunk_queue *queue);
};

// The module's one export. Its number changes with the structs above.
#define THUNK_SYMBOL "partccl_thunk_1"
extern const struct thunk partccl_thunk_1;

// NULL if there is none to be had, and then `reason` says why.
const struct thunk *thunk_load(struct text *reason);

#endif
