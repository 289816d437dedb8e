// What a process holds, to find leaks.
#ifndef PARTCCL_TEST_RESOURCES_H
#define PARTCCL_TEST_RESOURCES_H

#include <cstdint>
#include <functional>

#include "support/driver.h"

constexpr int64_t kMiB = int64_t{1} << 20U;

struct Resources {
  int64_t descriptors;
  int64_t threads;
  int64_t mappings;
  int64_t shared_bytes;  // on a GPU, the device's memory
};

Resources Measure(const Driver &driver);

// Memory in use: on a GPU by all processes, from an arbitrary zero; on the CPU by this process.
int64_t MemoryInUse();

// Collective. Runs `cycle` a few times, so that what is created once exists, and then `cycles`
// times more, which must leave descriptors, threads, mappings and device memory as they were.
void ExpectNoLeaks(Driver &driver, size_t cycles, const std::function<void()> &cycle);

#endif
