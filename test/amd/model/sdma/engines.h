// The model of the SDMA engines, which serves the queues of the stand-in driver.
#ifndef PARTCCL_TEST_AMD_MODEL_SDMA_ENGINES_H
#define PARTCCL_TEST_AMD_MODEL_SDMA_ENGINES_H

#include <cstdint>

// Of this process, since it began.
struct EngineCounters {
  uint64_t open_queues;
  uint64_t kernel_doorbells;  // that arrived
  uint64_t host_doorbells;
  uint64_t lost_doorbells;
  uint64_t stranded_queues;
  uint64_t faults;  // each is printed, and halts its queue
  uint64_t bytes_rung_by_kernels;
  uint64_t bytes_rung_by_host;
  uint64_t adds;
  uint64_t wraps;
};

#pragma GCC visibility push(default)

#include "queue_hooks.h"

EngineCounters ReadEngineCounters();
const char *LastEngineFault();
// While held, the engines take doorbells but carry nothing out.
void HoldEngines(bool hold);
// A kernel's write to a doorbell of its node. The host's is a plain store.
void RingFromShader(int node, uint64_t *doorbell, uint64_t value);

#pragma GCC visibility pop

#endif
