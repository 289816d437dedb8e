// A device's tenants: the processes of this user whose kernels wait for peers on it at the same
// time, in whatever communicators. They must all fit.
#ifndef PARTCCL_TOPOLOGY_TENANTS_H
#define PARTCCL_TOPOLOGY_TENANTS_H

#include "device/device.h"

// The process is a tenant from its first entry until it has left as often.
ncclResult_t tenants_enter(const struct device *device);
void tenants_leave(const struct device *device);

// Includes this process, and is 1 on the CPU and where processes take turns. Reads a cached number,
// which follows an arrival at once and a departure within a second.
int tenants_count(const struct device *device);
// Brings that number up to date. Only for a tenant.
void tenants_recount(const struct device *device);

#endif
