// The processes and threads of a run, and how they meet. Only thread 0 of a process calls MPI.
#ifndef PARTCCL_TOOLS_PERF_TEAM_H
#define PARTCCL_TOOLS_PERF_TEAM_H

#include <stdbool.h>
#include <stddef.h>

struct team_position {
  bool has_mpi;
  int process;
  int process_count;
  int process_on_host;
};

enum team_operator { TEAM_SUM, TEAM_MIN, TEAM_MAX };

// Starts MPI only under a launcher, as on its own it would start a daemon.
struct team_position team_start(int thread_count);
void team_finish(void);

// For every thread of the process.
void team_meet_threads(void);

// For every thread of every process.
void team_meet(int thread);
double team_combine(int thread, double value, enum team_operator how);

// For thread 0 of every process.
void team_broadcast(void *data, size_t bytes);
// `shares` has room for each process's share, and holds the caller's own.
void team_exchange(void *shares, size_t share_bytes);

#endif
