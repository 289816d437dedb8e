// The back ends, and what they have in common.
#ifndef PARTCCL_DEVICE_BACKENDS_H
#define PARTCCL_DEVICE_BACKENDS_H

#include "device/device.h"

extern const struct backend cpu_backend;
extern const struct backend cuda_backend;
extern const struct backend hip_backend;

// The kernels' symbols in a GPU image, by kernel number.
extern const char *const kernel_names[KERNEL_COUNT];

// A handle of the loaded library whose file name starts so, or NULL.
void *open_loaded_library(const char *name_prefix);

void unit_set_fill(struct unit_set *units, int count);
int unit_set_mask_size(const struct unit_set *units);

#endif
