// What each back end does with memory: allocates it, and shares it between processes.
#ifndef PARTCCL_DEVICE_MEMORY_H
#define PARTCCL_DEVICE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nccl.h"

struct device;

enum { IPC_HANDLE_BYTES = 64 };

enum mapping_kind {
  MAPPING_PLAIN,
  MAPPING_BY_DESCRIPTOR,
  MAPPING_BY_IPC,
  MAPPING_RESERVED,  // addresses with no memory of their own
  MAPPING_SEGMENT,   // by descriptor, at reserved addresses
};

struct mapping {
  char *base;
  size_t bytes;
  enum mapping_kind kind;
  uint64_t handle;  // the back end's own
};

// With this, another process can map the memory.
struct ticket {
  uint64_t bytes;
  int descriptor;  // or -1, and then `ipc` counts
  uint8_t ipc[IPC_HANDLE_BYTES];
};

enum memory_use {
  MEMORY_FOR_USER,
  MEMORY_FOR_SCRATCH,  // zeroed, and coherent while kernels run
};

struct memory_operations {
  ncclResult_t (*allocate)(const struct device *device, size_t bytes, enum memory_use use,
                           struct mapping *mapping);
  // For what was allocated, reserved or imported. With MAPPING_BY_IPC it waits for the device's
  // kernels. Segments go before their reservation.
  void (*release)(const struct device *device, const struct mapping *mapping);
  // Finds the user's allocation that holds an address; of virtual memory, the one segment. False if
  // it cannot be shared.
  bool (*find)(const struct device *device, const void *address, struct mapping *mapping);
  // The caller closes the ticket's descriptor.
  bool (*export_ticket)(const struct device *device, const struct mapping *mapping,
                        struct ticket *ticket);
  ncclResult_t (*import_ticket)(const struct device *device, const struct ticket *ticket,
                                struct mapping *mapping);
  // Lets another device of this process reach a mapping of `owner`.
  bool (*grant)(const struct device *device, const struct device *owner,
                const struct mapping *mapping);
  ncclResult_t (*upload)(const struct device *device, void *to, const void *from, size_t bytes);
  // Makes host memory reachable from every device. Unpinning waits for the device's kernels.
  ncclResult_t (*pin)(const struct device *device, void *host, size_t bytes, void **on_device);
  void (*unpin)(const struct device *device, void *host);
  ncclResult_t (*reserve)(const struct device *device, size_t bytes, struct mapping *mapping);
  // For a ticket with a descriptor, and a place within a reservation.
  ncclResult_t (*import_segment)(const struct device *device, const struct ticket *ticket,
                                 char *place, struct mapping *mapping);
  // Memory like the user's, at a place within a reservation. Both are multiples of 2 MiB.
  ncclResult_t (*allocate_segment)(const struct device *device, size_t bytes, char *place,
                                   struct mapping *mapping);
};

#endif
