// What a run finds, as the table and the JSON file take it.
#ifndef PARTCCL_TOOLS_PERF_RESULTS_H
#define PARTCCL_TOOLS_PERF_RESULTS_H

#include "elements.h"
#include "timing.h"

enum placement { OUT_OF_PLACE, IN_PLACE, PLACEMENTS };

struct library {
  char *path;   // of the file that was loaded
  int version;  // 0 for MPI
};

struct measurement {
  bool was_made;
  bool was_checked;
  struct timing timing;
  double algorithm_gb_per_second;
  double bus_gb_per_second;
  size_t wrong;
};

struct row {
  enum buffer_kind buffer_kind;
  struct shape shape;
  enum reduction reduction;
  size_t requested_bytes;
  int calls_per_group;
  bool in_graph;
  struct measurement measurements[PLACEMENTS];
};

static inline const char *row_reduction_name(const struct row *row) {
  const bool reduces = operations[row->shape.operation].operators != NO_OPERATOR;
  return reduces ? reduction_names[row->reduction] : "none";
}

// In these two, a figure that was not measured is NAN.
struct floor {
  double copy_bytes_per_second;
  double empty_launch_seconds;
};

struct summary {
  struct floor floor;
  double init_seconds;
  double first_call_seconds;
  double rank_bytes_at_init;
  double rank_bytes_in_use;
  double mean_bus_gb_per_second;
  size_t wrong;
};

#endif
