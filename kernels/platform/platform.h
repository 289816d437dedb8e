#ifndef PARTCCL_KERNELS_PLATFORM_PLATFORM_H
#define PARTCCL_KERNELS_PLATFORM_PLATFORM_H

#ifdef PARTCCL_KERNEL_PLATFORM
#include PARTCCL_KERNEL_PLATFORM
#elif defined(__NVCC__)
#include "kernels/platform/nvidia.h"
#elif defined(__HIP__)
#include "kernels/platform/amd.h"
#else
#include "kernels/platform/cpu.h"
#endif

// This builds on the above.
#include "kernels/platform/anew.h"

#endif
