// Runs jobs on worker processes, under a watchdog. Workers serve one job after another, as a GPU
// context takes longer to create than most tests take to run.
#ifndef PARTCCL_TEST_LAUNCHER_H
#define PARTCCL_TEST_LAUNCHER_H

#include <string>

#include "support/job.h"

const Machine &ThisMachine();

// These give a report of what went wrong, which is empty if nothing did.
std::string RunJob(const Job &job);
std::string RunJob(const Job &job, int stall_seconds);
std::string DismissWorkers();

#endif
