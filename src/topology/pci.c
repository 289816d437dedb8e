#include "topology/pci.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/device.h"

// A peer's bus id need not be terminated.
static size_t device_length(const char *bus_id) {
  const size_t length = strnlen(bus_id, BUS_ID_BYTES - 2);
  const char *dot = memchr(bus_id, '.', length);
  return dot ? (size_t)(dot - bus_id) : length;
}

int pci_function(const char *bus_id) {
  const char *tail = bus_id + device_length(bus_id);
  return tail[0] == '.' && isdigit((unsigned char)tail[1]) ? tail[1] - '0' : 0;
}

bool pci_share_device(const char *a, const char *b) {
  return device_length(a) == device_length(b) && memcmp(a, b, device_length(a)) == 0;
}

static FILE *open_attribute(const char *bus_id, int function, const char *attribute) {
  char path[128];
  snprintf(path, sizeof path, "/sys/bus/pci/devices/%.*s.%d/%s", (int)device_length(bus_id), bus_id,
           function, attribute);
  // CUDA writes its hexadecimal digits in upper case.
  for (char *c = path; *c; c++) *c = (char)tolower((unsigned char)*c);
  return fopen(path, "re");
}

bool pci_read_word(const char *bus_id, const char *attribute, char *word, size_t capacity) {
  FILE *file = open_attribute(bus_id, pci_function(bus_id), attribute);
  if (!file) file = open_attribute(bus_id, 0, attribute);
  if (!file) return false;
  const bool found = fgets(word, (int)capacity, file) != NULL;
  fclose(file);
  if (found) *strchrnul(word, '\n') = '\0';
  return found;
}

int pci_read_number(const char *bus_id, const char *attribute, int fallback) {
  char word[16];
  if (!pci_read_word(bus_id, attribute, word, sizeof word)) return fallback;
  char *end = NULL;
  const long number = strtol(word, &end, 10);
  return end != word && number >= 0 ? (int)number : fallback;
}
