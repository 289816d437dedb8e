// The built kernels, as the host library finds them.
#ifndef PARTCCL_KERNELS_IMAGES_H
#define PARTCCL_KERNELS_IMAGES_H

#include "kernels/args.h"

#ifdef __cplusplus
extern "C" {
#endif

extern const char cuda_kernel_image[];
extern const char hip_kernel_image[];

typedef void (*cpu_kernel)(const struct launch_args *args, int call_index);
extern const cpu_kernel cpu_kernels_baseline[KERNEL_COUNT];
extern const cpu_kernel cpu_kernels_avx2[KERNEL_COUNT];

#ifdef __cplusplus
}
#endif

#endif
