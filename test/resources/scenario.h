// A communicator's life, in steps that between them take every kind of resource.
#ifndef PARTCCL_TEST_RESOURCES_SCENARIO_H
#define PARTCCL_TEST_RESOURCES_SCENARIO_H

#include "client.h"
#include "job.h"

enum step {
  STEP_ID,
  STEP_INIT,
  STEP_SMALL,
  STEP_LARGE,
  STEP_GROUP,
  STEP_MESSAGES,
  STEP_ALLOCATE,
  STEP_DIRECT,
  STEP_REGISTER,
  STEP_WINDOW,
  STEP_PUT,
  STEP_SPLIT,
  STEP_BY_ENGINES,
  STEP_SUSPEND,
  STEP_RESUME,
  STEP_RESUMED,
  STEP_FINALIZE,
  STEPS
};

struct rank {
  int number;
  bool blocks;
  client_stream stream;
  struct client_buffer plain;
  int *allocated;
  ncclComm_t comm;
  ncclComm_t child;
  ncclWindow_t window;
  void *registration;
};

struct driver {
  int number;
  int rank_count;
  struct rank ranks[MOST_RANKS];
  char occasion[TEXT_BYTES / 2];  // for reports
  int salt;
  int *staging;
};

extern const struct client *client;

void driver_open(struct driver *driver, int number, bool blocks);

const char *step_name(enum step step);
// Whether it must succeed on all ranks or none.
bool step_is_joint(enum step step);
// Only makes the calls.
ncclResult_t step_call(struct rank *rank, enum step step);
// Takes one step for the driver's ranks, and checks the data if it succeeds. It meets nobody.
ncclResult_t step_try(struct driver *driver, enum step step);
// Likewise, and returns once all drivers have, with job->outcomes. False if any failed.
bool step_take(struct driver *driver, enum step step);
// Takes the steps before `end`, which must succeed.
void scenario_run(struct driver *driver, enum step end);
// Gives everything back, which must always work.
void scenario_end(struct driver *driver, bool aborts);

#endif
