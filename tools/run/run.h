// What all parts of partccl-run share.
#ifndef PARTCCL_TOOLS_RUN_RUN_H
#define PARTCCL_TOOLS_RUN_RUN_H

#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

// As env and timeout have them, so that they stand out from the command's own.
enum { STATUS_OWN_FAILURE = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

struct path {
  char text[PATH_MAX];
};

static inline struct path path_join(const char *directory, const char *name) {
  struct path path;
  if (snprintf(path.text, sizeof path.text, "%s/%s", directory, name) >= (int)sizeof path.text) {
    errx(STATUS_OWN_FAILURE, "the path of %s in '%s' is too long", name, directory);
  }
  return path;
}

static inline void set_variable(const char *name, const char *value) {
  if (setenv(name, value, 1) != 0) err(STATUS_OWN_FAILURE, "cannot set %s", name);
}

#endif
