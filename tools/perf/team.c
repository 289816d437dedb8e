#include "team.h"

#include <math.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "fatal.h"

enum { YIELDS_BEFORE_NAPS = 2000, NAP_MICROSECONDS = 50 };

static struct {
  bool has_mpi;
  int thread_count;
  atomic_int arrivals;
  atomic_uint meetings;
  double *values;
  double combined;
} team;

static bool is_under_launcher(void) {
  return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
}

struct team_position team_start(int thread_count) {
  team.has_mpi = is_under_launcher();
  team.thread_count = thread_count;
  team.values = allocate_array((size_t)thread_count, sizeof *team.values);
  struct team_position position = {.has_mpi = team.has_mpi, .process_count = 1};
  if (!team.has_mpi) return position;

  // Above MPI_THREAD_SINGLE Open MPI takes locks, which would slow the calls that --mpi times.
  int granted;
  MPI_Init_thread(NULL, NULL, thread_count > 1 ? MPI_THREAD_FUNNELED : MPI_THREAD_SINGLE, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &position.process);
  MPI_Comm_size(MPI_COMM_WORLD, &position.process_count);
  MPI_Comm host;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_rank(host, &position.process_on_host);
  MPI_Comm_free(&host);
  return position;
}

void team_finish(void) {
  if (team.has_mpi) MPI_Finalize();
  free(team.values);
}

// Threads that slept in a pthread barrier would leave it tens of microseconds apart.
void team_meet_threads(void) {
  const unsigned meeting = team.meetings;
  if (++team.arrivals == team.thread_count) {
    team.arrivals = 0;
    team.meetings++;
  }
  for (int i = 0; i < YIELDS_BEFORE_NAPS && team.meetings == meeting; i++) sched_yield();
  while (team.meetings == meeting) usleep(NAP_MICROSECONDS);
}

static double combine_threads(enum team_operator how) {
  double result = team.values[0];
  for (int thread = 1; thread < team.thread_count; thread++) {
    if (how == TEAM_SUM) result += team.values[thread];
    if (how == TEAM_MIN) result = fmin(result, team.values[thread]);
    if (how == TEAM_MAX) result = fmax(result, team.values[thread]);
  }
  return result;
}

double team_combine(int thread, double value, enum team_operator how) {
  team.values[thread] = value;
  team_meet_threads();
  if (thread == 0) {
    const MPI_Op operators[] = {[TEAM_SUM] = MPI_SUM, [TEAM_MIN] = MPI_MIN, [TEAM_MAX] = MPI_MAX};
    team.combined = combine_threads(how);
    if (team.has_mpi) {
      MPI_Allreduce(MPI_IN_PLACE, &team.combined, 1, MPI_DOUBLE, operators[how], MPI_COMM_WORLD);
    }
  }
  team_meet_threads();
  return team.combined;
}

void team_meet(int thread) {
  team_combine(thread, 0, TEAM_SUM);
}

void team_broadcast(void *data, size_t bytes) {
  if (team.has_mpi) MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

void team_exchange(void *shares, size_t share_bytes) {
  if (!team.has_mpi) return;
  MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, shares, (int)share_bytes, MPI_BYTE,
                MPI_COMM_WORLD);
}
