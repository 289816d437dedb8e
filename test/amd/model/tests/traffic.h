// What the engines of all processes of a job have done.
#ifndef PARTCCL_TEST_AMD_MODEL_TESTS_TRAFFIC_H
#define PARTCCL_TEST_AMD_MODEL_TESTS_TRAFFIC_H

#include "sdma/engines.h"
#include "support/job_test.h"

// A placement with a partition for each rank. Rank r has partition r * stride.
#define ON_NODE(mode, version, stride, placement)                             \
  WithEnvironment("KFD_STAND_IN_MODE=" #mode " KFD_STAND_IN_DRIVER=" #version \
                  " API_TEST_DEVICE_STRIDE=" #stride,                         \
                  placement)

// Just above the size from which engines are the default between packages.
constexpr size_t kLargeCount = (2 << 20) + 1031;

// All of these are collective.
EngineCounters CountInAllProcesses(Driver &driver);
// What `action` adds to the counters. It must lose no doorbell, strand no queue and cause no fault.
EngineCounters Traffic(Driver &driver, const std::function<void()> &action);
// The calls are exact, and all their data goes over queues, or none.
EngineCounters RunOverQueues(Driver &driver, const Comm &comm, const Calls &calls);
void RunWithoutQueues(Driver &driver, const Comm &comm, const Calls &calls);

uint64_t BytesCopied(const EngineCounters &counters);
// Each slice goes to its owner from every other rank, and back to them.
uint64_t BytesToMove(const Driver &driver, const Calls &calls);

#endif
