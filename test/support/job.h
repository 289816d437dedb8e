// A test body and its placement, and what a worker process does with them.
#ifndef PARTCCL_TEST_JOB_H
#define PARTCCL_TEST_JOB_H

#include "support/placement.h"

class Driver;

// Workers are forks of the test program, so a function's address means the same to them.
using Body = void (*)(Driver &driver);

struct Job {
  Placement placement;
  Body body;
};

// Sets up this process's partitions and streams, runs its drivers, and frees it all again.
void RunProcessOfJob(const Job &job, int process);

#endif
