// The command line.
#ifndef PARTCCL_TOOLS_INFO_OPTIONS_H
#define PARTCCL_TOOLS_INFO_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

enum exit_status { STATUS_GOOD, STATUS_FAILED, STATUS_BAD_USAGE, STATUS_FELL_BACK };

struct options {
  bool json;
  bool status;
  bool self_test;
  const char *report;  // or NULL
  const char *only;    // a pattern for the cases' names
  int ranks;           // or 0
  int time_limit_seconds;
  size_t max_bytes;
};

// Ends the program after --help or a mistake.
struct options options_parse(int argc, char **argv);

#endif
