#include "comm/window_tables.h"

#include <stdlib.h>
#include <string.h>

#include "core/error.h"

// A block is as large as a GPU's smallest allocation.
enum { TABLE_BYTES = MAX_RANKS * sizeof(partcclWindowPart_t), BLOCK_TABLES = 512 };

struct table_block {
  struct table_block *next;
  const struct device *device;
  struct mapping mapping;
  bool is_taken[BLOCK_TABLES];
};

static bool *first_free(struct table_block *block) {
  return memchr(block->is_taken, false, sizeof block->is_taken);
}

static ncclResult_t add_block(struct table_block **link, const struct device *device) {
  struct table_block *block = calloc(1, sizeof *block);
  if (!block) return FAIL_NO_MEMORY();
  block->device = device;
  const ncclResult_t result = device->backend->memory->allocate(
      device, (size_t)BLOCK_TABLES * TABLE_BYTES, MEMORY_FOR_USER, &block->mapping);
  if (result == ncclSuccess) {
    *link = block;
  } else {
    free(block);
  }
  return result;
}

ncclResult_t window_table_upload(struct table_block **blocks, const struct device *device,
                                 const partcclWindowPart_t *parts, int count,
                                 partcclWindowPart_t **table) {
  while (*blocks && !first_free(*blocks)) blocks = &(*blocks)->next;
  if (!*blocks) TRY(add_block(blocks, device));
  struct table_block *block = *blocks;
  bool *is_taken = first_free(block);
  void *place = block->mapping.base + ((is_taken - block->is_taken) * TABLE_BYTES);
  TRY(device->backend->memory->upload(device, place, parts, count * sizeof *parts));
  *is_taken = true;
  *table = place;
  return ncclSuccess;
}

void window_table_return(struct table_block *blocks, const partcclWindowPart_t *table) {
  for (struct table_block *block = blocks; block; block = block->next) {
    const size_t index = ((uintptr_t)table - (uintptr_t)block->mapping.base) / TABLE_BYTES;
    if (index < BLOCK_TABLES) block->is_taken[index] = false;
  }
}

size_t window_tables_bytes(const struct table_block *blocks) {
  size_t bytes = 0;
  for (; blocks; blocks = blocks->next) bytes += blocks->mapping.bytes;
  return bytes;
}

void window_tables_free(struct table_block *blocks) {
  while (blocks) {
    struct table_block *next = blocks->next;
    blocks->device->backend->memory->release(blocks->device, &blocks->mapping);
    free(blocks);
    blocks = next;
  }
}
