// Bus ids, as in 0000:05:00.3, and what Linux publishes under them.
#ifndef PARTCCL_TOPOLOGY_PCI_H
#define PARTCCL_TOPOLOGY_PCI_H

#include <stdbool.h>
#include <stddef.h>

// 0 if the bus id has none.
int pci_function(const char *bus_id);
// Whether they differ in their function at most.
bool pci_share_device(const char *a, const char *b);

// A partition's function is not a PCI device, so it gets the attributes of function 0.
bool pci_read_word(const char *bus_id, const char *attribute, char *word, size_t capacity);
int pci_read_number(const char *bus_id, const char *attribute, int fallback);

#endif
