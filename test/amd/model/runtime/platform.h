// The kernels' platform on the model: the CPU's, with the packs that the library plans for a GPU,
// doorbells that go to the model of the engines, and waits that leave the cores to many ranks.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_PLATFORM_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_PLATFORM_H

#include "runtime/kernels.h"

#define PARTCCL_RING(doorbell, value) RingFromKernel(doorbell, value)
#include "partccl/primitives.h"
#undef PARTCCL_PAUSE
#define PARTCCL_PAUSE(polls) PauseKernel(polls)

#define kPackBytes kPackBytesOfCpu
#define back_off back_off_on_cpu
#include "kernels/platform/cpu.h"
#undef kPackBytes
#undef back_off

namespace {

constexpr int kPackBytes = 16;
static_assert(kPackBytes < kPackBytesOfCpu);

DEVICE void back_off(unsigned polls) {
  PauseKernel(polls);
}

}  // namespace

#endif
