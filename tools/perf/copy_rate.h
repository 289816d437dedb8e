#ifndef PARTCCL_TOOLS_PERF_COPY_RATE_H
#define PARTCCL_TOOLS_PERF_COPY_RATE_H

#include "client.h"

// Bytes read plus bytes written a second, by a copy within the whole device.
double copy_rate_measure(const struct client *client, int device);

#endif
