// What the CPU build of the kernels calls in the model.
#ifndef PARTCCL_TEST_AMD_MODEL_RUNTIME_KERNELS_H
#define PARTCCL_TEST_AMD_MODEL_RUNTIME_KERNELS_H

#include <cstdint>

void RingFromKernel(uint64_t *doorbell, uint64_t value);
void PauseKernel(unsigned polls);

#endif
