// The machine that the stand-in driver presents. docs/amd.md lists the variables that choose it.
#ifndef PARTCCL_TEST_AMD_KFD_MACHINE_H
#define PARTCCL_TEST_AMD_KFD_MACHINE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { MAX_NODES = 80, SLOTS_PER_ENGINE = 8, CPU_NODES = 2 };

struct node {
  uint32_t gpu_id;  // 0 for a CPU
  int package;
  int partition;  // within the package
  int cpu;        // the nearest
  int location_id;
  int render_minor;
  int host_engines;
  int xgmi_engines;
  int xccs;
  bool denied;  // as by a container's device list
};

struct product {
  const char *key;
  const char *name;
  int device_id;
  int gfx_version;
  int units_per_xcc;
  int units_per_array;
  int lds_kib;
  uint64_t memory_bytes;
};

struct machine {
  const struct product *product;
  const char *mode;
  const char *dump;  // a recorded topology directory, or NULL
  bool fixed_driver;
  int packages;
  int node_count;
  struct node nodes[MAX_NODES];
};

// Reads the variables at its first call.
const struct machine *machine(void);
// -1 if there is none.
int node_of_gpu(uint32_t gpu_id);
// The package's place in the xGMI hive, which is not its place on the PCI bus.
int physical_id(int package);

// NULL if the dump lacks it.
__attribute__((format(printf, 1, 2))) FILE *open_in_dump(const char *format, ...);
// Reads the file to the end, and closes it.
long long take_property(FILE *file, const char *name);

__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);

#endif
