#ifndef PARTCCL_TOOLS_RUN_OPTIONS_H
#define PARTCCL_TOOLS_RUN_OPTIONS_H

#include <stdbool.h>

struct options {
  bool share;
  bool mps;
  const char *library;  // NULL to choose one
  char **command;
};

struct options options_parse(int count, char **arguments);

#endif
