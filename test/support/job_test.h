// Declares tests whose body runs on the ranks of a job.
#ifndef PARTCCL_TEST_JOB_TEST_H
#define PARTCCL_TEST_JOB_TEST_H

#include <gtest/gtest.h>

#include "support/batch.h"
#include "support/checks.h"
#include "support/comm.h"
#include "support/driver.h"
#include "support/job.h"

bool RegisterJobs(const char *suite, const Source &test, Body body,
                  Placements (*placements)()) noexcept;

// Makes the test Suite.Name/Placement for each placement. Every driver runs the body, as `driver`.
#define JOB_TEST(suite, name, ...)                                                              \
  void suite##name(Driver &driver);                                                             \
  const bool k##suite##name =                                                                   \
      RegisterJobs(#suite, SOURCE(#name), suite##name, [] { return Placements{__VA_ARGS__}; }); \
  void suite##name([[maybe_unused]] Driver &driver)

#endif
