// The files that the driver publishes: KFD's topology, and the GPUs' PCI attributes.
#ifndef PARTCCL_TEST_AMD_KFD_SYSFS_H
#define PARTCCL_TEST_AMD_KFD_SYSFS_H

#include <stdbool.h>
#include <stdio.h>

#define TOPOLOGY_DIRECTORY "/sys/devices/virtual/kfd/kfd/topology/"

// False if the path is none of the driver's business. Otherwise *file is as from fopen.
bool sysfs_open(const char *path, FILE **file);

#endif
