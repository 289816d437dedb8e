#include "topology/kfd.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/text.h"

enum { LINK_TYPE_XGMI = 11 };

struct contents {
  char chars[4096];
};

// False if there is no such file. One that a container may not read is empty.
__attribute__((format(printf, 2, 3))) static bool read_file(struct contents *contents,
                                                            const char *format, ...) {
  char path[128] = "";
  struct text text = TEXT_IN(path);
  text_append(&text, "/sys/devices/virtual/kfd/kfd/topology/nodes/");
  va_list arguments;
  va_start(arguments, format);
  text_append_list(&text, format, arguments);
  va_end(arguments);
  FILE *file = fopen(path, "re");
  if (!file) return false;
  contents->chars[fread(contents->chars, 1, sizeof contents->chars - 1, file)] = '\0';
  fclose(file);
  return true;
}

// 0 if it is missing.
static int property(const struct contents *contents, const char *name) {
  for (struct span rest = span_of(contents->chars); rest.length > 0;) {
    struct span line = span_split(&rest, '\n');
    if (span_skip(&line, name) && span_skip(&line, " ")) return (int)strtol(line.chars, NULL, 10);
  }
  return 0;
}

static bool read_gpu_id(int number, uint32_t *gpu_id) {
  struct contents contents;
  if (!read_file(&contents, "%d/gpu_id", number)) return false;
  *gpu_id = strtoul(contents.chars, NULL, 10);
  return true;
}

bool kfd_find_node(uint32_t gpu_id, int hsa_node, struct kfd_node *node) {
  int number = hsa_node;
  for (uint32_t found = 0;; number++) {
    if (!read_gpu_id(number, &found)) return false;
    if (found == gpu_id) break;
  }
  struct contents contents;
  if (!read_file(&contents, "%d/properties", number)) return false;
  *node = (struct kfd_node){.number = number,
                            .gfx_version = property(&contents, "gfx_target_version"),
                            .render_minor = property(&contents, "drm_render_minor"),
                            .slots_per_engine = property(&contents, "num_sdma_queues_per_engine"),
                            .link_count = property(&contents, "io_links_count")};
  return true;
}

void kfd_read_links(const struct kfd_node *node, struct kfd_links *all) {
  all->count = 0;
  for (int i = 0; i < node->link_count && all->count < KFD_MAX_LINKS; i++) {
    struct contents contents;
    uint32_t gpu_id = 0;
    if (!read_file(&contents, "%d/io_links/%d/properties", node->number, i)) continue;
    if (!read_gpu_id(property(&contents, "node_to"), &gpu_id) || gpu_id == 0) continue;
    all->links[all->count++] =
        (struct kfd_link){.gpu_id = gpu_id,
                          .is_xgmi = property(&contents, "type") == LINK_TYPE_XGMI,
                          .weight = property(&contents, "weight"),
                          .megabytes_per_second = property(&contents, "max_bandwidth"),
                          .engine_mask = property(&contents, "recommended_sdma_engine_id_mask")};
  }
}

const struct kfd_link *kfd_link_to(const struct kfd_links *all, uint32_t gpu_id) {
  for (int i = 0; i < all->count; i++) {
    if (all->links[i].gpu_id == gpu_id) return &all->links[i];
  }
  return NULL;
}
