// The command line.
#ifndef PARTCCL_TOOLS_PERF_OPTIONS_H
#define PARTCCL_TOOLS_PERF_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>

enum buffer_kind { BUFFERS_PLAIN, BUFFERS_NCCL, BUFFERS_REGISTERED };
extern const char *const buffer_kind_names[];

// The values of -a, -R and -z.
enum average { AVERAGE_RANK_0, AVERAGE_MEAN, AVERAGE_FASTEST, AVERAGE_SLOWEST };
enum registration { REGISTER_NONE, REGISTER_BUFFERS, REGISTER_WINDOWS };
enum blocking { BLOCKING_OFF, BLOCKING_MEET, BLOCKING_WAIT, BLOCKING_MEET_AFTER_GROUP };

enum { OPTION_UNSET = -1, EVERY_ROOT = -1, MAX_CHOICES = 16 };

// Indices into a list of names, in the order given.
struct choices {
  int count;
  int values[MAX_CHOICES];
};

struct options {
  char **command;  // ended by NULL

  struct choices operations;  // empty unless the flag is given
  size_t min_bytes;
  size_t max_bytes;
  size_t step_bytes;
  int step_factor;
  struct choices types;
  struct choices reductions;
  int root;  // or EVERY_ROOT
  int cycles;
  bool out_of_place_only;

  int threads;
  int ranks_per_thread;
  bool green;
  int parallel_init;
  int cta_policy;
  int null_stream;
  bool mpi;

  struct choices buffer_kinds;
  int register_buffers;
  int misalignment;

  int iterations;
  int calls_per_group;
  int small_group_calls;
  int warm_up_iterations;
  int batches;
  int max_batch_ms;
  int graph_launches;
  size_t graph_max_bytes;
  int blocking;
  int checks;
  int timeout_seconds;

  int average;
  int report_host_time;
  int report_memory;
  bool copy_rate;
  bool empty_launch;
  const char *json_path;
};

struct usage {
  const char *operation;
  const char *const *flags;  // by their long names, ended by NULL; NULL for all
};

// Ends the program after --help, or if the command line is not valid.
struct options options_parse(const struct usage *usage, int argc, char **argv);

size_t options_buffer_bytes(const struct options *options);
size_t options_next_size(const struct options *options, size_t bytes);

#endif
