// Where settings come from: the environment and the conf files.
#ifndef PARTCCL_CORE_CONFIG_SOURCES_H
#define PARTCCL_CORE_CONFIG_SOURCES_H

#include "core/text.h"

struct assignment {
  struct span name;
  struct span value;
  const char *origin;  // "environment", or "PATH:LINE"
  const char *file;    // NULL for the environment
};

struct config_reader {
  void (*assign)(struct config_reader *reader, const struct assignment *assignment);
  void (*warn)(const char *format, ...) __attribute__((format(printf, 1, 2)));
};

// Passes on every assignment, those of the highest priority first.
void config_read_sources(struct config_reader *reader);
// Does so for the contents of one conf file.
void config_read_text(struct config_reader *reader, const char *path, struct span contents);

#endif
